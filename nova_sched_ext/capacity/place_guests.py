"""Boots new guests on the hosts that the cloud's weighers would choose."""

from collections.abc import Iterable, Sequence
import math
import random

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.evaluator import Evaluator
from nova_sched_ext.evaluator.placement_request import PlacementRequest
from nova_sched_ext.evaluator.verdicts import Fit
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.planner.extra_constraints import against_disk_pool

#: Up to this many hosts, all of them are ranked anew for every guest.
_FEW_HOSTS = 64


def boot_all(
    asking: Evaluator,
    guests: Iterable[model.Guest],
    hosts: Sequence[str],
    *,
    exactly: bool = False,
    chance: random.Random | None = None,
) -> int:
    """Boot equal guests until one finds no host. Returns how many did.

    With many hosts, each ranking of them all yields a short list of the best,
    on which as many guests are then booted as it has hosts.

    :param exactly: rank all hosts for every guest, however many there are.
    :param chance: makes the choices that nova leaves to chance, which are
        those among equal hosts and among the best ``host_subset_size``.
    """
    state, hosts = asking.state, list(hosts)
    is_exact = exactly or len(hosts) <= _FEW_HOSTS
    size = 1 if is_exact else math.isqrt(len(hosts))
    subset = state.option('filter_scheduler', 'host_subset_size', 1, int)
    if chance:
        chance.shuffle(hosts)
    short_list: list[str] = []
    booted = 0
    for guest in guests:
        question = asking.ask(guest)
        if not (
            booted % size and _boot(question, question.ranked(short_list))
        ):
            ranked = question.ranked(hosts)
            short_list = [fit.host for fit in ranked[:size]]
            if chance:
                best = ranked[:subset]
                ranked[:subset] = chance.sample(best, len(best))
            if not _boot(question, ranked):
                break
        booted += 1
    return booted


def _boot(question: PlacementRequest, ranked: Iterable[Fit]) -> bool:
    state, guest = question.shape.loaded.state, question.guest
    return any(
        not against_disk_pool(state, guest, state.nodes[fit.host])
        and not isinstance(question.place(fit), Stop)
        for fit in ranked
    )
