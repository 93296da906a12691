"""A cloud in real nova databases and real Placement, in this process."""

from collections.abc import Iterator
import contextlib
import dataclasses
import os
import pathlib
import tempfile
from typing import Any

from nova import context as nova_context
from nova import objects
from nova.scheduler.client import report
from oslo_db import exception as db_exception

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import location
from nova_sched_ext.evaluator.to_nova import options
from nova_sched_ext.evaluator.to_nova import patching
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent
from nova_sched_ext.simulator.embedded import databases
from nova_sched_ext.simulator.embedded import placement_service
from nova_sched_ext.simulator.embedded import scheduler


@dataclasses.dataclass(frozen=True)
class Embedded:
    #: As it was loaded.
    cloud: model.Cloud
    databases: databases.Databases
    #: Placement's WSGI application. Its token is ``admin``.
    placement_app: Any
    #: Nova's report client, which calls that application directly.
    placement: Any
    #: Add to it to hear the report client's calls.
    listeners: list[placement_service.Listener]

    def cell_mapping(self, name: str) -> Any:
        return objects.CellMapping.get_by_uuid(
            nova_context.get_admin_context(), self.databases.cell_uuid(name)
        )


@contextlib.contextmanager
def running(
    cloud: model.Cloud,
    directory: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> Iterator[Embedded]:
    """Load a cloud, and have nova's objects and report client use it.

    Nova's globals allow one at a time in a process.

    :param directory: an empty one to keep the SQLite files in.
    """
    with contextlib.ExitStack() as stack:
        if directory is None:
            directory = stack.enter_context(tempfile.TemporaryDirectory())
        folder = pathlib.Path(directory).resolve()
        stack.enter_context(options.applied(cloud))
        stack.enter_context(scheduler.own_cells_and_bus())
        stored = databases.Databases(cloud, folder)
        try:
            stack.enter_context(stored.opened(progress))
            progress('Loading Placement', 0, 0)
            application = stack.enter_context(
                placement_service.running(cloud, folder / 'placement.sqlite')
            )
        except db_exception.DBDuplicateEntry as error:
            raise location.Invalid(
                f'two records have the same {" and ".join(error.columns)}',
                ('snapshot',),
            ) from None
        listeners: list[placement_service.Listener] = []
        client = report.SchedulerReportClient(
            placement_service.client_of(application, listeners)
        )
        stack.enter_context(patching.replaced(report, PLACEMENTCLIENT=client))
        yield Embedded(cloud, stored, application, client, listeners)
