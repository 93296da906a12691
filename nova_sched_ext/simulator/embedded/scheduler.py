"""Nova's SchedulerManager, started on an embedded cloud and called."""

from collections.abc import Iterator, Sequence
import contextlib
import copy
import logging
from typing import Any

from nova import context as nova_context
from nova import exception
from nova import objects
from nova import rpc
from nova import utils as nova_utils
import nova.conf
from nova.scheduler import manager
from nova.scheduler import utils as scheduler_utils
from nova.scheduler.host_manager import HostManager
import oslo_messaging
from oslo_utils import importutils

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.to_nova import loading
from nova_sched_ext.evaluator.to_nova import patching
from nova_sched_ext.scheduler.fields import field

CONF = nova.conf.CONF
LOG = logging.getLogger(__name__)


class Failed(Exception):
    """The request ends in this fault."""


def start() -> Any:
    """Raises Invalid if the options name a class that cannot be used."""
    # The scheduler would read all instances in a background thread at
    # start-up, while the simulation is changing them.
    with (
        patching.replaced(HostManager, _init_instance_info=lambda self: None),
        loading.naming_mistakes(),
    ):
        return manager.SchedulerManager()


def select(
    scheduler: Any,
    spec: Any,
    guests: Sequence[model.Guest],
    *,
    alternates: bool,
) -> list[list[Any]]:
    """For each guest, the claimed host and its alternates. Raises Failed."""
    context = nova_context.get_admin_context()
    # The scheduler changes the spec. Over RPC it would have its own copy.
    spec = copy_of(spec)
    spec.instance_uuid = guests[0].uuid
    spec.num_instances = len(guests)
    try:
        _join_group(context, spec, guests[0].group)
        selections: list[list[Any]] = scheduler.select_destinations(
            context,
            spec_obj=spec,
            instance_uuids=[guest.uuid for guest in guests],
            return_objects=True,
            return_alternates=alternates,
        )
    except oslo_messaging.ExpectedException as expected:
        raise Failed(expected.exc_info[1].format_message().strip()) from None
    except exception.NovaException as error:
        raise Failed(error.format_message().strip()) from None
    except Exception as error:
        # The conductor, too, turns whatever comes back into a fault.
        LOG.debug('The scheduler raised', exc_info=True)
        raise Failed(
            f'The scheduler raised {type(error).__name__}: {error}'
        ) from None
    return selections


def copy_of(spec: Any) -> Any:
    """Copy a request spec, all but its flavor and its image.

    This is much quicker than nova's ``obj_clone``.
    """
    made = copy.copy(spec)
    made._changed_fields = set(spec._changed_fields)
    for name in spec.fields.keys() - {'flavor', 'image'}:
        value = field(spec, name)
        # A list or dict in nova's objects refers to its owner, so a deep
        # copy of it would copy the whole spec again.
        if isinstance(value, list):
            setattr(made, name, list(map(copy.deepcopy, value)))
        elif isinstance(value, dict):
            setattr(made, name, {k: list(v) for k, v in value.items()})
        elif hasattr(value, 'obj_clone'):
            setattr(made, name, value.obj_clone())
        elif isinstance(value, set):
            setattr(made, name, set(value))
    return made


def _join_group(context: Any, spec: Any, group: str | None) -> None:
    if not group:
        return
    try:
        spec.instance_group = objects.InstanceGroup.get_by_uuid(context, group)
    except exception.InstanceGroupNotFound:
        return
    spec.scheduler_hints = {**spec.scheduler_hints, 'group': [group]}
    scheduler_utils.setup_instance_group(context, spec)


@contextlib.contextmanager
def own_cells_and_bus() -> Iterator[None]:
    """Gives nova a fake message bus, and has it forget any other cells."""
    connections: dict[str, Any] = {}
    bus = (
        'TRANSPORT',
        'NOTIFICATION_TRANSPORT',
        'LEGACY_NOTIFIER',
        'NOTIFIER',
    )
    with (
        patching.replaced(nova_context, CELL_CACHE=connections, CELLS=[]),
        patching.replaced(rpc, **dict.fromkeys(bus)),
    ):
        rpc.init(CONF)
        scheduler_utils.reset_globals()
        try:
            yield
        finally:
            scheduler_utils.reset_globals()
            _stop_thread_pools()
            for database, _ in connections.values():
                database.dispose_pool()


def _stop_thread_pools() -> None:
    """Nova 32 and 33 keep these in ``utils``, and nova 34 in a factory."""
    if factory := importutils.try_import('nova.thread_pool_factory'):
        factory.reset_all_executors()
    for name in (
        'destroy_scatter_gather_executor',
        'destroy_default_executor',
    ):
        if destroy := getattr(nova_utils, name, None):
            destroy()
