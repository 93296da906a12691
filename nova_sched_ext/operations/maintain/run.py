"""Takes each batch out of service, and brings it back."""

import collections
from collections.abc import Callable, Iterable, Mapping
import contextlib
import dataclasses
import functools
from typing import Protocol

from nova_sched_ext import errors
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import occupants
from nova_sched_ext.operations.apply import run as runs
from nova_sched_ext.operations.maintain import operator_program as programs
from nova_sched_ext.operations.maintain import skips
from nova_sched_ext.operations.maintain import state_file
from nova_sched_ext.operations.maintain import waiting
from nova_sched_ext.operations.maintain.batches import HostQueue
from nova_sched_ext.operations.maintain.outcome import Outcome
from nova_sched_ext.planner.draft import Draft

#: How often a host's moves are planned and tried before it is skipped.
TRIES = 3

#: Reads the cloud as it is now.
Drafting = Callable[[], contextlib.AbstractContextManager[Draft]]


class Reporter(Protocol):
    def host(self, name: str | None, event: str) -> None: ...
    def move(self, run: runs.Run, job: migration.Job) -> None: ...


class Maintenance:
    """The caller holds the state file's lock.

    :param hosts: the compute node UUID of each host to maintain.
    """

    def __init__(
        self,
        hosts: Mapping[str, str],
        queue: HostQueue,
        state: state_file.StateFile,
        nova: nova_api.NovaAPI,
        settings: runs.Settings,
        outcome: Outcome,
        reporter: Reporter,
    ) -> None:
        self._hosts, self._queue, self._state = hosts, queue, state
        self._nova, self._settings = nova, settings
        self._outcome, self._reporter = outcome, reporter
        self._tasks = waiting.Tasks(nova, settings.timeout)
        self._tries = collections.Counter[str]()
        # The cloud may have been read through the databases of another.
        host, node = next(iter(hosts.items()))
        if nova.host_of_node(node) != host:
            raise errors.Error(
                'The login is for another cloud than the one that was read: '
                f'there host {host!r} is not compute node {node}.'
            )

    def carry_out(self, program: str, drafting: Drafting) -> None:
        """What becomes of it is in the outcome, also after Ctrl-C."""
        try:
            self._resume()
            self._take_batches(program, drafting)
        except errors.Error as error:
            self._outcome.problems += str(error).split('\n')
        finally:
            self._outcome.skipped = list(self._queue.skipped.values())
            self._outcome.held = self._at('emptying', 'started', 'returning')

    def _take_batches(self, program: str, drafting: Drafting) -> None:
        while self._queue.waiting:
            self._let_guests_settle()
            with drafting() as draft:
                batch = self._queue.next_batch(
                    draft, self._at('emptying'), self._at('started')
                )
            taken = batch.disable if batch else ()
            released = [h for h in self._at('emptying') if h not in taken]
            self._release(released)
            if batch:
                self._patch(program, self._empty(batch))
            elif len(released) > 1:
                # While disabled, they could not take each other's guests.
                self._queue.reconsider(released)
            if not self._queue.waiting:
                self._retry_skipped()

    def _at(self, *stages: state_file.Stage) -> list[str]:
        return [h for h in self._state.at(*stages) if h in self._hosts]

    def _say(self, event: str) -> None:
        self._reporter.host(None, event)

    def _resume(self) -> None:
        state = self._state
        services = self._nova.services()
        # Without its state file, a host that an earlier run left disabled may
        # have been in the middle of its program.
        state.set_stage(
            'started',
            *(
                host
                for host in self._hosts
                if host not in state.saved.stages and _is_ours(services[host])
            ),
        )
        if plan := state.saved.plan:
            # Nova records a move a moment after it has accepted it.
            self._tasks.wait_for((m.server for m in plan.moves), self._say)
            run = runs.Run(plan, self._nova, self._settings)
            run.finish_moves_under_way(self._reporting(run))
            self._after_moves(run)
        self._bring_back()

    def _retry_skipped(self) -> None:
        """A host with busy guests is disabled first, so that no more come."""
        busy = [
            host
            for host, skip in self._queue.skipped.items()
            if skip.may_pass and self._tries[host] < TRIES
        ][: self._queue.size]
        self._tries.update(busy)
        self._hold(busy)
        self._queue.reconsider(busy)
        if not busy:
            self._queue.reconsider_once()

    def _let_guests_settle(self) -> None:
        for host in self._at('emptying'):
            self._tasks.wait_for(
                (guest.server for guest in self._occupants(host)),
                functools.partial(self._reporter.host, host),
            )

    def _hold(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            service = self._nova.service(host)
            is_enabled = service['status'] == 'enabled'
            if is_enabled or host not in self._state.saved.stages:
                self._state.set_stage('emptying', host)
            if is_enabled:
                self._nova.disable(service, disabling.MAINTAINED)
                self._reporter.host(host, 'disabled')

    def _release(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self._enable(host)
            self._state.set_stage(None, host)

    def _enable(self, host: str) -> None:
        """A host that somebody else disabled stays so, with their reason."""
        service = self._nova.service(host)
        if _is_ours(service):
            self._nova.enable(service)
            self._reporter.host(host, 'enabled')

    def _empty(self, batch: plans.Plan) -> list[str]:
        """Returns the hosts that are empty and disabled afterwards."""
        plan = dataclasses.replace(batch, disable=(), loads=(), notes=())
        run = runs.Run(plan, self._nova, self._settings)
        self._hold(batch.disable)
        # The scheduler may have chosen one of the hosts for these already.
        building = self._nova.building()
        for host in batch.disable:
            count = sum(move.source == host for move in plan.moves)
            self._reporter.host(host, f'moving {count} server(s) away')
        self._state.save(dataclasses.replace(self._state.saved, plan=plan))
        run.carry_out(self._reporting(run))
        self._after_moves(run)
        self._tasks.wait_for(building, self._say)
        return [host for host in batch.disable if self._is_ready(host, run)]

    def _reporting(self, run: runs.Run) -> runs.Report:
        return functools.partial(self._reporter.move, run)

    def _after_moves(self, run: runs.Run) -> None:
        """Stops if a move did harm, since the next ones may do the same."""
        self._outcome.moved([job.move for job in run.having(migration.DONE)])
        problems = list(run.problems)
        for job in run.having(migration.FAILED):
            seen = self._nova.look(job.move.server)
            if job in run.late or (
                job.asked and seen and seen.vm_state == 'error'
            ):
                problems.append(_failure(job))
        if problems:
            raise errors.Error('\n'.join(problems))
        self._state.save(dataclasses.replace(self._state.saved, plan=None))

    def _occupants(self, host: str) -> list[occupants.Occupant]:
        return occupants.of(self._nova, host, self._hosts[host])

    def _is_ready(self, host: str, run: runs.Run) -> bool:
        """If it is not, it goes into the next batch, or is skipped."""
        left = self._occupants(host)
        if not left and self._nova.service(host)['status'] == 'disabled':
            return True
        self._tries[host] += 1
        failed = [
            job
            for job in run.having(migration.FAILED, migration.LEFT)
            if job.move.source == host
        ]
        self._reporter.host(host, f'not ready: it holds {len(left)} server(s)')
        if self._tries[host] > 1:
            self._queue.avoided[host].update(
                job.move.destination for job in failed
            )
        self._queue.refusals[host] = list(map(_failure, failed))
        if self._tries[host] >= TRIES:
            code = skips.MOVE_FAILED if failed else skips.BUSY
            unplaced = [
                plans.Unplaced(guest.server, guest.name, code, host)
                for guest in left
            ]
            self._queue.give_up(skips.for_cause(host, code, unplaced))
            if host in self._at('emptying'):
                self._release([host])
        return False

    def _patch(self, program: str, hosts: list[str]) -> None:
        if not hosts:
            return
        self._outcome.emptied(hosts)
        for host in hosts:
            self._reporter.host(host, f'empty; running {program}')
        programs.run(self._state, program, hosts)
        causes = self._state.saved.failures
        failures = [
            f'For {host}, {program} {causes.get(host, "did not finish")}.'
            for host in hosts
            if host in self._at('started')
        ]
        self._bring_back(failures)

    def _bring_back(self, failures: Iterable[str] = ()) -> None:
        hosts, timeout = self._at('returning'), self._settings.timeout
        self._queue.finish(hosts)
        for host in hosts:
            self._reporter.host(host, 'waiting for nova-compute to report')
        for host in waiting.for_return(self._nova, hosts, timeout):
            self._enable(host)
            self._state.set_stage('done', host)
            self._outcome.done.append(host)
            self._reporter.host(host, 'done')
        if problems := [*failures] + [
            f'nova-compute on {host} did not come back within {timeout:g} s.'
            for host in self._at('returning')
        ]:
            raise errors.Error('\n'.join(problems))


def _is_ours(service: Mapping[str, object]) -> bool:
    return (
        service['status'] == 'disabled'
        and service['disabled_reason'] == disabling.MAINTAINED
    )


def _failure(job: migration.Job) -> str:
    move = job.move
    return (
        f'{move.name} ({move.server}) did not move to {move.destination}: '
        f'{job.reason}'
    )
