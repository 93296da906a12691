"""Why a guest stays where it is."""

import collections
from collections.abc import Iterable

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan
from nova_sched_ext.planner.evaluator.verdicts import Stop
from nova_sched_ext.planner.moves import bystanders
from nova_sched_ext.planner.moves.destinations import Destinations

MAX_MOVES = 'max-moves'
NO_OTHER_HOST = 'no-other-host'
#: Hosts would take it, but none of them would help.
NO_BETTER_HOST = 'no-better-host'


def of(destinations: Destinations, guest: model.Guest) -> plan.Unplaced:
    draft = destinations.draft
    if refusal := draft.why_immovable(guest):
        return plan.Unplaced(guest.uuid, guest.name, refusal.code, guest.host)
    source = draft.host_of(guest).uuid
    hosts = [u for u in destinations.hosts_for(guest) if u != source]
    verdicts = draft.judge(guest, hosts).values()
    stops = [verdict for verdict in verdicts if isinstance(verdict, Stop)]
    code, counts = sum_up(stops)
    if len(stops) < len(hosts):
        code = MAX_MOVES if draft.is_full else NO_BETTER_HOST
    return plan.Unplaced(guest.uuid, guest.name, code, guest.host, counts)


def sum_up(stops: Iterable[Stop]) -> tuple[str, dict[str, int]]:
    """The code that says most, and how many hosts gave each code.

    Hosts that could never take the guest say least.
    """
    counts = collections.Counter(
        (not bystanders.may_pass(stop), stop.code) for stop in stops
    )
    ordered = sorted(counts, key=lambda key: (key[0], -counts[key], key[1]))
    code = ordered[0][1] if ordered else NO_OTHER_HOST
    return code, {key[1]: counts[key] for key in ordered}
