"""The queries that nova would send to Placement for a request."""

from collections.abc import Collection, Iterator
import contextlib
from typing import Any

from nova import objects
import nova.conf
from nova.objects import service
from nova.scheduler import request_filter
from nova.scheduler import utils as scheduler_utils

from nova_sched_ext.evaluator.offline_scheduler import OfflineScheduler
from nova_sched_ext.evaluator.to_nova import patching
from nova_sched_ext.scheduler import query_string


def resource_requests(
    loaded: OfflineScheduler, spec: Any, named: bool
) -> list[Any]:
    """Nova's ResourceRequests. It amends the spec, and may raise."""
    with reads_answered(loaded):
        request_filter.process_reqspec(spec.obj_context, spec)
    found = [_resources(spec, pinned_as_pcpu=True)]
    if (
        found[0].cpu_pinning_requested
        and not nova.conf.CONF.workarounds.disable_fallback_pcpu_query
    ):
        found.append(_resources(spec, pinned_as_pcpu=False))
    for resources in found if named else ():
        resources.get_request_group(None).in_tree = query_string.EACH_HOST
    return found


def _resources(spec: Any, pinned_as_pcpu: bool) -> Any:
    return scheduler_utils.resources_from_request_spec(
        spec.obj_context, spec, None, enable_pinning_translate=pinned_as_pcpu
    )


@contextlib.contextmanager
def reads_answered(loaded: OfflineScheduler) -> Iterator[None]:
    """Answers the three database reads of nova's request filters."""

    def with_metadata(
        context: Any, key: str | None = None, value: str | None = None
    ) -> list[Any]:
        found = []
        for aggregate in loaded.aggregates:
            matching = {
                k: v
                for k, v in aggregate.metadata.items()
                if key in (None, k) and value in (None, v)
            }
            # Like nova's, the result has only the metadata that matched.
            if matching:
                uuid = aggregate.uuid
                found.append(objects.Aggregate(uuid=uuid, metadata=matching))
        return found

    def with_other_keys(
        context: Any, ignored: Collection[str], prefix: str, value: str
    ) -> list[Any]:
        return [
            aggregate
            for aggregate in with_metadata(context, value=value)
            if any(
                key.startswith(prefix) and key not in ignored
                for key in aggregate.metadata
            )
        ]

    def oldest_service(*args: Any, **kwargs: Any) -> int:
        versions = (
            service.SERVICE_VERSION
            if host.service_version is None
            else host.service_version
            for host in loaded.state.hosts
        )
        return min(filter(None, versions), default=0)

    with (
        patching.replaced(
            objects.AggregateList,
            get_by_metadata=with_metadata,
            get_non_matching_by_metadata_keys=with_other_keys,
        ),
        patching.replaced(
            service, get_minimum_version_all_cells=oldest_service
        ),
    ):
        yield
