"""Boots new guests on the hosts that the cloud's weighers would choose."""

from collections.abc import Iterable, Sequence
import math

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.evaluator import Evaluator
from nova_sched_ext.evaluator.verdicts import Stop

#: Up to this many hosts, all of them are ranked anew for every guest.
_FEW_HOSTS = 64


def boot_all(
    asking: Evaluator, guests: Iterable[model.Guest], hosts: Sequence[str]
) -> bool:
    """Boot equal guests one by one. False as soon as one finds no host.

    With many hosts, each ranking of them all yields a short list of the best,
    on which as many guests are then booted as it has hosts.
    """
    size = 1 if len(hosts) <= _FEW_HOSTS else math.isqrt(len(hosts))
    short_list: list[str] = []
    for number, guest in enumerate(guests):
        question = asking.ask(guest)
        if number % size and any(
            not isinstance(question.place(fit), Stop)
            for fit in question.ranked(short_list)
        ):
            continue
        ranked = question.ranked(hosts)
        short_list = [fit.host for fit in ranked[:size]]
        if all(isinstance(question.place(fit), Stop) for fit in ranked):
            return False
    return True
