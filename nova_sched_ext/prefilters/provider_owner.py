from nova_sched_ext import model
from nova_sched_ext.policy import ownership
from nova_sched_ext.prefilters import base
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request


class ProviderOwnerPrefilter(base.Prefilter):
    """Keep the other service's devices from using up the result limit."""

    filter_name = 'ProviderOwnerFilter'

    def amend(self, query: Query, request: Request) -> None:
        owners = request.once(demand.DeviceOwners)
        for suffix, group in query.groups():
            wanted = owners.of(suffix)
            if wanted is None or not any(
                map(ownership.is_device_class, group.resources)
            ):
                continue
            # Forbidding the rival still lets untagged providers through.
            group.forbidden_traits.update(
                ownership.MARKS[ownership.rival(wanted)]
            )
            if not request.settings.refuse_unowned:
                continue
            if wanted is model.Owner.CYBORG:
                group.required_traits.add(wanted.value)
            else:
                # Requiring OWNER_NOVA is no help: a root satisfies it for
                # the unsuffixed group, and older roots do not have it.
                query.lift_limit()
