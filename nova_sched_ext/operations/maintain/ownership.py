"""Takes hosts out of service for one run, and keeps other runs off them.

The owner is part of the service's disabled reason, so every run on every
machine sees it, and so does every operator.
"""

from collections.abc import Callable, Iterable
import time
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import disabling
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.maintain import state_file

#: Nova has no compare-and-swap for a reason, so two runs may both take a host.
#: Each waits this long and reads again, and only the later writer goes on.
RACE_SECONDS = 3.0


class Taken(errors.Error):
    """Another run holds the host."""


class Claims:
    """:param report: is given a host, and what was done to it."""

    def __init__(
        self,
        nova: nova_api.NovaAPI,
        state: state_file.StateFile,
        report: Callable[[str, str], None],
    ) -> None:
        self._nova, self._state, self._report = nova, state, report
        self.owner = state.owner()
        self._taken_at = 0.0

    def was_left_disabled(self, service: Any) -> bool:
        """Whether a run that has ended took the host out of service."""
        reason, owner = disabling.split(service.get('disabled_reason'))
        return reason == disabling.MAINTAINED and owner in (None, self.owner)

    def take(self, host: str) -> None:
        """Disables a host, and saves the reason that it had, to restore it."""
        service, saved = self._nova.service(host), self._state.saved
        reason, owner = disabling.split(service['disabled_reason'])
        if self._is_held(service):
            return
        if owner not in (None, self.owner):
            if saved.stages.get(host) == 'returning':
                # The other run's program may have undone what ours did.
                self._state.set_stage('started', host)
            raise Taken(
                disabling.how_to_release(host, service['disabled_reason'])
            )
        is_enabled = service['status'] == 'enabled'
        if is_enabled or disabling.is_automatic(reason):
            # Nova would enable the host as soon as its libvirtd starts.
            reason = disabling.MAINTAINED
        elif saved.stages.get(host) in ('started', 'returning') and (
            reason != saved.reasons.get(host, reason)
        ):
            raise errors.Error(self._interference(service))
        self._state.save(
            stages={host: 'emptying', **saved.stages},
            reasons={**saved.reasons, host: reason},
        )
        self._nova.disable(service, disabling.held(reason, self.owner))
        self._taken_at = time.monotonic()
        if is_enabled:
            self._report(host, 'disabled')

    def check(self, host: str) -> None:
        """Raises unless the host is as this run left it."""
        service = self._nova.service(host)
        if not self._is_held(service):
            raise errors.Error(self._interference(service))

    def confirm(self, hosts: Iterable[str]) -> None:
        """Just before the program starts, checks that no other run won."""
        time.sleep(max(0.0, self._taken_at + RACE_SECONDS - time.monotonic()))
        for host in hosts:
            self.check(host)

    def defend(self, host: str) -> str | None:
        """Holds a host again that somebody changed, and says what they did.

        While the program runs, no guest and no other run may have the host.
        """
        service = self._nova.service(host)
        if self._is_held(service):
            return None
        reason, owner = disabling.split(service['disabled_reason'])
        if owner == self.owner:
            return self._interference(service)
        if service['status'] == 'enabled' or disabling.is_automatic(reason):
            mine = self._state.saved.reasons[host]
            self._nova.disable(service, disabling.held(mine, self.owner))
            return (
                f'Somebody enabled {host} while its program was running, so '
                'it was disabled again. Check any server that it took.'
            )
        if not owner:
            self._nova.disable(service, disabling.held(reason, self.owner))
        return self._interference(service)

    def give_back(self, host: str) -> None:
        """Enables a host, or restores the reason that its operator gave it."""
        service = self._nova.service(host)
        reason = self._plain_reason(service)
        if reason == disabling.MAINTAINED or self.was_left_disabled(service):
            self._nova.enable(service)
            self._report(host, 'enabled')
        elif reason is not None:
            self._nova.disable(service, reason)

    def let_go(self, hosts: Iterable[str]) -> None:
        """Leaves these hosts disabled, for any run to take over.

        A host whose program has not succeeded keeps its owner. Otherwise a run
        that had it earlier could not tell that it is unfit, and would enable
        it.
        """
        services = self._nova.services()
        sound = set(hosts).difference(self._state.at('started'))
        for service in filter(None, map(services.get, sorted(sound))):
            if (reason := self._plain_reason(service)) is not None:
                self._nova.disable(service, reason)

    def _is_held(self, service: Any) -> bool:
        reason = self._state.saved.reasons.get(service['host'])
        return reason is not None and (
            service.get('disabled_reason')
            == disabling.held(reason, self.owner)
        )

    def _plain_reason(self, service: Any) -> str | None:
        """The reason without this run's mark. None if it has no such mark."""
        if self._is_held(service):
            # Nova's copy may have been shortened to make room for the mark.
            return self._state.saved.reasons[service['host']]
        reason, owner = disabling.split(service.get('disabled_reason'))
        return reason if owner == self.owner else None

    def _interference(self, service: Any) -> str:
        host = service['host']
        reason, owner = disabling.split(service['disabled_reason'])
        if service['status'] == 'enabled':
            return f'Somebody enabled {host} during its maintenance.'
        if owner not in (None, self.owner):
            return f'The "maintain" run {owner} has taken {host} over.'
        return (
            f'Somebody else disabled {host} during its maintenance, with the '
            f'reason "{reason}", so it stays disabled. Leave it out with '
            '--exclude-host, or hand it back with: '
            + disabling.command(host, self._state.saved.reasons[host])
        )
