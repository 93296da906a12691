"""The providers that a group's building or moving members have claimed.

A multi-create must know them after each of its claims. To ask Placement about
every member each time would take too many calls. But every claim raises its
provider's generation, so one listing of the providers shows which of them have
changed.
"""

from collections.abc import Collection

from nova_sched_ext.scheduler.request_state import RequestState

# In a large cloud the listing costs about as much as this many small calls.
_FEW = 4


class _Unreadable(Exception):
    pass


class Claimed:
    def __init__(self, request: RequestState) -> None:
        self._request = request
        self._providers: dict[str, set[str]] = {}
        self._generations: dict[str, int] = {}
        self._updated_for: str | None = None

    def read(self, guests: Collection[str]) -> dict[str, set[str]] | None:
        """The providers of each guest; None if Placement cannot be read."""
        try:
            self._providers = self._read(guests)
        except _Unreadable:
            self._generations = {}
            return None
        return self._providers

    def _read(self, guests: Collection[str]) -> dict[str, set[str]]:
        request, before = self._request, self._generations
        self._generations, known = {}, {}
        if len(guests) > _FEW and len(request.guests) > 1:
            # The generations are read first, so that a claim made during the
            # other reads shows as a change next time.
            self._generations = self._list_generations()
            # The same guest asks again only after it lost a host to a parallel
            # request. Everything is then read again, because a claim that was
            # given back does not raise the generation.
            if before and self._updated_for != request.guest:
                self._updated_for = request.guest
                known = self._unchanged(before)
        return {
            guest: known[guest]
            if guest in known
            else self._allocations(f'/allocations/{guest}')
            for guest in guests
        }

    def _unchanged(self, before: dict[str, int]) -> dict[str, set[str]]:
        usage = self._request.usage
        changed = [
            provider
            for provider, generation in self._generations.items()
            if before.get(provider) != generation
            and usage.may_be_host(provider)
        ]
        if len(changed) >= len(self._providers):
            return {}
        known = self._providers
        for provider in changed:
            there = self._allocations(
                f'/resource_providers/{provider}/allocations'
            )
            known = {
                guest: held
                for guest, held in known.items()
                if (guest in there) == (provider in held)
            }
        return known

    def _list_generations(self) -> dict[str, int]:
        body = self._request.placement.get('/resource_providers')
        if body is None:
            raise _Unreadable
        return {p['uuid']: p['generation'] for p in body['resource_providers']}

    def _allocations(self, url: str) -> set[str]:
        """A guest's providers, or a provider's consumers."""
        body = self._request.placement.get(url)
        if self._request.placement.failed:
            raise _Unreadable
        return set(body['allocations']) if body else set()
