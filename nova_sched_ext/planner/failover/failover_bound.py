"""A quick proof that some guests could all be evacuated.

If each guest could have a different host to itself, none takes another's room.
To see that, the scheduler is asked only once for all guests of a kind, and no
guest is placed. On a large cloud this settles most losses.
"""

from collections.abc import Hashable, Sequence
import dataclasses
import itertools

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import cpu_models
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.planner import destinations
from nova_sched_ext.planner.draft import Draft
from nova_sched_ext.planner.draft import Option


class AmpleRoom:
    """:param draft: one that is evacuating."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._state = draft, draft.state
        #: For each kind of guest: how many hosts take it, and how many were
        #: looked for.
        self._counts: dict[Hashable, tuple[int, int]] = {}
        self._counted_at: Hashable = None

    def holds(self, leaving: Sequence[model.Guest], lost: int) -> bool:
        """False proves nothing, since guests may also share a host.

        :param lost: how many hosts fail. Each may be among those counted.
        """
        state, enough = self._state, len(leaving) + lost
        if (
            enough > len(state.nodes)
            # Here a guest on one host can take room on another.
            or state.sharing
            or self._draft.evaluator.loaded.foreign_depends_on
        ):
            return False
        now = state.version, frozenset(self._draft.closed)
        if self._counted_at != now:
            self._counted_at, self._counts = now, {}
        counts = []
        for guest in leaving:
            counts.append(self._hosts_taking(guest, enough) - lost)
            if counts[-1] <= 0:
                return False
        # The guests with the fewest hosts choose first.
        return all(n > before for before, n in enumerate(sorted(counts)))

    def _hosts_taking(self, guest: model.Guest, enough: int) -> int:
        """At least this many hosts would take the guest."""
        draft, taken = self._draft, 0
        if group := self._state.groups.get(guest.group or ''):
            layout = draft.claimed_by(group)
            if layout.cap or group.policy == 'affinity':
                return 0
            # Only the hosts of the other members can refuse it for its group.
            taken = len(layout.per_host)
        is_special = guest.hints.keys() - {'group'} or guest.migration
        if is_special or not draft.actions(guest):
            return 0
        key = (
            guests.needs(guest),
            (guest.zone, group and group.policy, bool(guest.numa_cells)),
            draft.evaluator.loaded.minds_projects and guest.project_id,
            cpu_models.of(draft.host_of(guest)).arch,
            *destinations.pools_for(draft, guest),
        )
        count, sought = self._counts.get(key, (0, 0))
        if count == sought < enough + taken:
            sought = enough + taken + 64
            count = self._count(guest, sought)
            self._counts[key] = count, sought
        return count - taken

    def _count(self, guest: model.Guest, most: int) -> int:
        # The conductor refuses a policy whose filter or weigher is not loaded.
        if self._draft.ask(guest, 'evacuate').unsupported_policy():
            return 0
        alone = dataclasses.replace(guest, group=None)
        options = destinations.emptiest(self._draft, alone)
        return sum(1 for _ in itertools.islice(filter(_claims, options), most))


def _claims(option: Option) -> bool:
    """Without the NUMA or the PCI filter, only the compute would refuse."""
    try:
        option.question.shape.claim(option.fit)
    except resource_claim.Refused:
        return False
    return True
