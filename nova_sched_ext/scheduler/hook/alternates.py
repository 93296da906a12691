"""Alternate hosts that keep the limits even if several builds fail.

Nova gives all of a multi-create's guests the same alternates, and the
conductor claims them without any filter.
"""

from typing import Any

from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.base import Option


def thin_out(request: Request, selections: list[list[Any]]) -> None:
    """Drop, in place, each alternate host that could break a rule."""
    hosts = {host.uuid: host for host in request.seen_hosts()}
    rules = request.rules.values()
    others: list[Option] = []
    for pick, choices in zip(request.picks, selections, strict=True):
        own: list[Option] = [(pick.host, pick.candidate)]
        kept = []
        for selection in choices[1:]:
            host = hosts[selection.compute_node_uuid]
            option = host, host.candidates[0]
            if not host.lost_race and all(
                rule.admits_alternate(option, own, others) for rule in rules
            ):
                own.append(option)
                kept.append(selection)
        choices[1:] = kept
        others += own[1:]
