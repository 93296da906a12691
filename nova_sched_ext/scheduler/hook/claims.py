"""Claims that hold the rules against parallel requests.

Placement knows none of our limits, so two workers can both claim the last
place. Each therefore claims first and looks second: whichever looks last
sees both claims, and gives its own back.
"""

from collections.abc import Callable, Iterator
import itertools
import random
import time
from typing import Any

from oslo_log import log as logging

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler import placement
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.request_state import Pick
from nova_sched_ext.scheduler.rules.base import Option
from nova_sched_ext.scheduler.weighing import inflight

LOG = logging.getLogger(__name__)

_ATTEMPTS = 5
# How often one request waits for parallel ones to give their claims back.
_WAITS = 5
_LONGEST_PAUSE_SECONDS = 2.0


def _waits(request: Request) -> Iterator[int]:
    return itertools.count()


class Claim:
    """A claim on one host. If it fails, nova goes on to the next host."""

    def __init__(
        self,
        request: Request,
        pick: Pick,
        client: Any,
        send: Callable[[], Any],
    ) -> None:
        self._request = request
        self._pick = pick
        self._client = client
        self._send = send

    def make(self) -> Any:
        """Like nova's ``claim_resources``: true if the claim stands."""
        request, (_, host, candidate) = self._request, self._pick
        if not request.settings.enforcing:
            claimed = self._send()
        elif host.lost_race or self._refused(lambda r: r.precheck(host)):
            return False
        elif host.contested and not self._wait_for_room(0):
            host.lost_race = True
            return False
        else:
            inflight.begin(request, host, candidate)
            claimed = self._claim_and_confirm()
            inflight.end(request, claimed=bool(claimed))
        if claimed:
            request.record_pick(self._pick)
        return claimed

    def _claim_and_confirm(self) -> Any:
        for attempt in range(1, _ATTEMPTS + 1):
            started = time.monotonic()
            claimed = self._send()
            if not claimed:
                self._note_failure(claimed)
                return claimed
            if self._confirmed(claimed=True) or not self._release():
                self._request.refusals.pop(self._pick.host.uuid, None)
                return claimed
            if not self._wait_for_room((time.monotonic() - started) * attempt):
                break
        self._pick.host.lost_race = True
        return False

    def _wait_for_room(self, seconds: float) -> bool:
        """Whether the host has room again after a random pause.

        Two requests that collide may both give their claims back. The pause
        lets one of them find the room free and take it.
        """
        waits = self._request.once(_waits)
        while True:
            time.sleep(random.uniform(0, min(seconds, _LONGEST_PAUSE_SECONDS)))
            started = time.monotonic()
            if self._confirmed(claimed=False):
                return True
            # Waiting longer pays only on a legacy host, where one unconfirmed
            # floating guest shuts out all pinned ones, or the reverse.
            if not self._pick.host.contested or next(waits) >= _WAITS:
                return False
            seconds = 2 * max(seconds, time.monotonic() - started)

    def _note_failure(self, result: Any) -> None:
        # Nova's client returns None if it could not connect.
        self._request.refusals[self._pick.host.uuid] = model.Refusal(
            reasons.PLACEMENT_UNAVAILABLE
            if result is None
            else reasons.PROVIDER_FULL
        )

    def _confirmed(self, *, claimed: bool) -> bool:
        _, host, candidate = self._pick
        return not self._refused(
            lambda rule: rule.confirm(host, candidate, claimed=claimed)
        )

    def _refused(self, ask: Callable[[Any], model.Refusal | None]) -> bool:
        host = self._pick.host
        for name, rule in self._request.rules.items():
            try:
                refusal = ask(rule)
            except Exception:
                LOG.exception('%s cannot check a claim, which stands', name)
                continue
            if refusal:
                LOG.debug(
                    '%s refuses %s at the claim: %s', name, host.name, refusal
                )
                self._request.refusals[host.uuid] = refusal
                return True
        return False

    def _release(self) -> bool:
        """Give the claim back; False if it still stands.

        Nova would add the next host to a claim that stands, and leak this
        one. Keeping it and building here is the lesser harm.
        """
        url = f'/allocations/{self._pick.guest}'
        for _ in range(_ATTEMPTS):
            try:
                response = self._client.get(url, version=placement.VERSION)
                response.raise_for_status()
                body = response.json()
                if self._pick.host.uuid not in body['allocations']:
                    return True
                body['allocations'] = self._held_before(body['allocations'])
                response = self._client.put(
                    url, body, version=placement.VERSION
                )
                response.raise_for_status()
                return True
            except Exception as error:
                cause = error
        LOG.warning(
            'A parallel request took the room that instance %s was given on '
            '%s, but its claim cannot be released and stands: %s',
            self._pick.guest,
            self._pick.host.name,
            cause,
        )
        return False

    def _held_before(self, held: Candidate) -> dict[str, Any]:
        """The allocations to keep: an evacuated guest holds its source too."""
        usage = self._request.usage
        ours = self._pick.candidate['allocations']
        kept = {uuid: held[uuid] for uuid in held if uuid not in ours}
        supplied = {c for share in kept.values() for c in share['resources']}
        for uuid in ours:
            # The source used the same shared disk, unless it has its own.
            if (
                supplied
                and uuid in held
                and usage.is_sharing(uuid)
                and not supplied >= held[uuid]['resources'].keys()
            ):
                kept[uuid] = held[uuid]
        return {
            uuid: {'resources': share['resources']}
            for uuid, share in kept.items()
        }


def drop_unsafe_alternates(
    request: Request, selections: list[list[Any]]
) -> None:
    """Drop, in place, each alternate host that could break a rule.

    Nova gives all of a multi-create's guests the same alternates, and the
    conductor claims them without any filter.
    """
    hosts = {host.uuid: host for host in request.seen_hosts()}
    rules = request.rules.values()
    others: list[Option] = []
    for pick, choices in zip(request.picks, selections, strict=True):
        own: list[Option] = [(pick.host, pick.candidate)]
        kept = []
        for selection in choices[1:]:
            host = hosts[selection.compute_node_uuid]
            option = host, host.candidates[0]
            if not (host.lost_race or host.contested) and all(
                rule.admits_alternate(option, own, others) for rule in rules
            ):
                own.append(option)
                kept.append(selection)
        choices[1:] = kept
        others += own[1:]
