"""Live facts without the hook, which must ask Placement themselves."""

from collections.abc import Iterable
import time
from typing import Any

from nova import context as nova_context
from nova import objects
import os_resource_classes as orc

from nova_sched_ext.scheduler import candidates
from nova_sched_ext.scheduler.facts import live
from nova_sched_ext.scheduler.usage import Usage


class UnhookedFacts(live.LiveFacts):
    supervised = False
    _usage: Usage | None = None

    @property
    def usage(self) -> Usage:
        if self._usage is None:
            self._usage = self._read_usage()
        return self._usage

    def note_claim(self, candidate: candidates.Candidate) -> None:
        # If the usage has not been read yet, the read will include the claim.
        if self._usage is not None:
            self._usage.claim(candidate)

    def may_have_metadata(self, key: str) -> bool:
        return True

    def _all_aggregates(self) -> Iterable[Any]:
        context = nova_context.get_admin_context()
        return list(objects.AggregateList.get_all(context))

    def _read_usage(self) -> Usage:
        """Summarise every host in one call.

        Only /allocation_candidates gives traits and usage in bulk. It lists
        the whole tree of each host that matches, so we ask for a resource
        that all of the offered hosts have.
        """
        usage = Usage()
        hosts = [h for h in self._request.seen_hosts() if h.last_candidates]
        if not hosts:
            return usage
        held = candidates.held_on(hosts[0].last_candidates[0], hosts[0].uuid)
        # Not every host has these: one has VCPU where another has PCPU, and a
        # shared pool may supply the disk.
        varies = (orc.VCPU, orc.PCPU, orc.DISK_GB)
        common = min(
            held,
            key=lambda name: (name in varies, name != orc.MEMORY_MB),
            default=orc.MEMORY_MB,
        )
        amount = held.get(common, 1)
        url = f'/allocation_candidates?resources={common}:{amount}'
        if len(hosts) == 1:
            url += f'&in_tree={hosts[0].uuid}'
        asked_at = time.monotonic()
        if body := self._request.placement.get(url):
            summaries = body['provider_summaries']
            usage.absorb(summaries, asked_at, time.monotonic())
        return usage
