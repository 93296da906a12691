"""The part of a host's turn from its program to its return to service."""

from collections.abc import Callable, Collection, Mapping
import contextlib
import time

from nova_sched_ext import errors
from nova_sched_ext.cloud import disabling
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.maintain import operator_program
from nova_sched_ext.operations.maintain import ownership
from nova_sched_ext.operations.maintain import state_file
from nova_sched_ext.operations.maintain import waiting

#: How often the hosts are looked at while their programs run.
WATCH_SECONDS = 2.0


class Patching:
    """Runs the program, and raises if a host does not come back after it.

    :param nodes: the compute node UUID of each host to maintain.
    :param done: the hosts that are back in service, to which it adds.
    """

    def __init__(
        self,
        nodes: Mapping[str, str],
        state: state_file.StateFile,
        nova: nova_api.NovaAPI,
        claims: ownership.Claims,
        timeout: float | None,
        done: list[str],
        report: Callable[[str, str], None],
    ) -> None:
        self._nodes, self._state, self._nova = nodes, state, nova
        self._claims, self._timeout = claims, timeout
        self._done, self._done_before = done, len(done)
        self._report = report

    def patch(self, program: str, hosts: list[str]) -> None:
        problems: dict[str, str] = {}
        watched_at = time.monotonic()

        def defend() -> None:
            for host in hosts:
                # An error can be ignored, as _bring_back checks again.
                with contextlib.suppress(errors.Error):
                    if problem := self._claims.defend(host):
                        problems.setdefault(host, problem)

        def watch() -> None:
            nonlocal watched_at
            if time.monotonic() - watched_at >= WATCH_SECONDS:
                defend()
                watched_at = time.monotonic()

        for host in hosts:
            self._report(host, f'empty; running {program}')
        operator_program.run(self._state, program, hosts, watch)
        defend()
        for host in set(hosts).intersection(self._state.at('started')):
            cause = self._state.saved.failures.get(host, 'did not finish')
            problems[host] = f'For {host}, {program} {cause}.'
        sound = [host for host in hosts if host not in problems]
        self._bring_back(sound, sound, sorted(problems.values()))

    def resume(self) -> None:
        """Brings back the hosts whose program succeeded in an earlier run."""
        hosts = [h for h in self._state.at('returning') if h in self._nodes]
        # That run may have enabled one, and been killed before it said so.
        held = [
            h for h in hosts if self._nova.service(h)['status'] != 'enabled'
        ]
        for host in held:
            self._claims.take(host)
        self._bring_back(hosts, held, [])

    def check_returned(self) -> None:
        """Raises if a finished host has failed, since the next would too."""
        services = self._nova.services()
        for host in self._done[self._done_before :]:
            service = services.get(host, {})
            reason, owner = disabling.split(service.get('disabled_reason'))
            if service.get('state') != 'up':
                raise errors.Error(
                    f'nova-compute on {host} has gone down since its turn.'
                )
            # The operator may have given the host to another of these tools.
            is_ours = owner or disabling.disabled_by_us(reason)
            if service['status'] == 'disabled' and not (
                is_ours
                or reason == self._state.saved.reasons.get(host, reason)
            ):
                raise errors.Error(
                    f'{host} has been disabled since its turn, with the '
                    f'reason "{reason}". Once it is fit for servers, enable '
                    f'it with: {disabling.command(host, None)}'
                )

    def _bring_back(
        self, hosts: list[str], held: Collection[str], problems: list[str]
    ) -> None:
        for host in hosts:
            self._report(host, 'waiting for nova-compute to report')
        nodes = {host: self._nodes[host] for host in hosts}
        for host, failure in waiting.for_return(
            self._nova, nodes, self._timeout
        ):
            try:
                if failure:
                    raise errors.Error(failure)
                if host in held:
                    self._claims.check(host)
                    self._claims.give_back(host)
            except errors.Error as error:
                problems.append(str(error))
                continue
            self._state.set_stage('done', host)
            self._done.append(host)
            self._report(host, 'done')
        if problems:
            raise errors.Error('\n'.join(problems))
