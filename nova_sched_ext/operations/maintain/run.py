"""Takes each batch out of service, and brings it back."""

import collections
from collections.abc import Callable, Collection, Iterable, Mapping
import contextlib
import dataclasses
import functools
import time
from typing import Protocol

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import occupants
from nova_sched_ext.operations.apply import run as runs
from nova_sched_ext.operations.maintain import ownership
from nova_sched_ext.operations.maintain import patching
from nova_sched_ext.operations.maintain import skips
from nova_sched_ext.operations.maintain import state_file
from nova_sched_ext.operations.maintain import waiting
from nova_sched_ext.operations.maintain import window as windows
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
    """One run of maintain. The caller holds the state file's lock.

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
        window: windows.Window,
    ) -> None:
        self._hosts, self._queue, self._state = hosts, queue, state
        self._nova, self._settings = nova, settings
        self._outcome, self._reporter = outcome, reporter
        self._tasks = waiting.Tasks(nova, settings.timeout, window.end)
        self._tries = collections.Counter[str]()
        self._claims = ownership.Claims(nova, state, reporter.host)
        queue.owner = self._claims.owner
        self._window = window
        self._patching = patching.Patching(
            hosts,
            state,
            nova,
            self._claims,
            settings.timeout,
            outcome.done,
            reporter.host,
        )
        # The databases that were read and the login may be of two clouds.
        host, node = next(iter(hosts.items()))
        if nova.host_of_node(node) != host:
            raise errors.Error(
                'The login is for another cloud than the one that was read: '
                f'there host {host!r} is not compute node {node}.'
            )

    def carry_out(self, program: str, drafting: Drafting) -> None:
        """The result is recorded in the outcome, even after Ctrl-C."""
        try:
            self._resume()
            self._take_batches(program, drafting)
            self._patching.check_returned()
        except errors.Error as error:
            self._outcome.problems += str(error).split('\n')
        finally:
            self._outcome.skipped = list(self._queue.skipped.values())
            self._outcome.held = self._at('emptying', 'started', 'returning')
            self._let_go()

    def _take_batches(self, program: str, drafting: Drafting) -> None:
        queue, window = self._queue, self._window
        while queue.waiting and not self._outcome.out_of_time:
            began, queue.timing = time.monotonic(), window.timing
            batch, queue.out_of_time = None, queue.has_no_time(window.usable)
            if not queue.out_of_time:
                self._let_guests_settle()
                with drafting() as draft:
                    batch = queue.next_batch(
                        draft,
                        window.usable,
                        self._at('emptying'),
                        self._at('started'),
                    )
            taken = batch.disable if batch else ()
            released = [h for h in self._at('emptying') if h not in taken]
            self._release(released)
            if batch:
                try:
                    self._patch(program, self._empty(batch))
                finally:
                    self._outcome.took(time.monotonic() - began)
            elif queue.out_of_time:
                self._outcome.out_of_time = True
            elif len(released) > 1:
                # While disabled, they could not take each other's guests.
                queue.reconsider(released)
            if not queue.waiting:
                self._retry_skipped()
        self._release(self._at('emptying'))

    def _let_go(self) -> None:
        if self._state.programs_are_running():
            self._outcome.notes.append(
                'The programs go on, and print to '
                f'{self._state.log_path}. The same command waits for them.'
            )
            return
        # After an outage the hosts keep their owner, which is safe.
        with contextlib.suppress(errors.Error):
            self._claims.let_go(self._hosts)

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
                if host not in state.saved.stages
                and self._claims.was_left_disabled(services[host])
            ),
        )
        if plan := state.saved.plan:
            moves = tuple(
                move
                for move in plan.moves
                if services.keys() >= {move.source, move.destination}
            )
            # Nova records a move a moment after it has accepted it.
            self._tasks.wait_for((move.server for move in moves), self._say)
            plan = dataclasses.replace(plan, moves=moves)
            run = runs.Run(plan, self._nova, self._settings)
            # The maintenance does not go on until such guests are mended.
            run.problems += map(_failure, filter(self._is_in_error, run.jobs))
            run.finish_moves_under_way(self._reporting(run))
            self._after_moves(run)
        self._queue.finish(self._at('returning'))
        self._patching.resume()

    def _is_in_error(self, job: migration.Job) -> bool:
        seen = job.reason and self._nova.look(job.move.server)
        return bool(seen and seen.vm_state == 'error')

    def _retry_skipped(self) -> None:
        """Gives the skipped hosts another try.

        One whose guests were busy is disabled first, so that no more arrive.
        """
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

    def _hold(self, hosts: Iterable[str]) -> bool:
        """False if another run has taken one since the cloud was read."""
        for host in hosts:
            try:
                self._claims.take(host)
            except ownership.Taken as error:
                self._queue.give_up(skips.Skip(host, (), [str(error)]))
                return False
        return True

    def _release(self, hosts: Iterable[str]) -> None:
        for host in hosts:
            self._claims.give_back(host)
            self._state.set_stage(None, host)

    def _empty(self, batch: plans.Plan) -> list[str]:
        """Returns the hosts that are empty and disabled afterwards."""
        plan = dataclasses.replace(batch, disable=(), loads=(), notes=())
        run = runs.Run(plan, self._nova, self._settings)
        self._patching.check_returned()
        if not self._hold(batch.disable):
            return []
        # The scheduler may have chosen one of the hosts for a guest that is
        # being built, so those guests are waited for below.
        building = self._nova.building()
        for host in batch.disable:
            count = sum(move.source == host for move in plan.moves)
            self._reporter.host(host, f'moving {count} server(s) away')
        self._state.save(plan=plan)
        gate = functools.partial(self._may_begin, batch.disable)
        run.carry_out(self._reporting(run), gate)
        self._after_moves(run)
        self._tasks.wait_for(building, self._say)
        if self._outcome.out_of_time:
            return [h for h in batch.disable if not self._occupants(h)]
        return [host for host in batch.disable if self._is_ready(host, run)]

    def _may_begin(self, hosts: Collection[str], move: plans.Move) -> bool:
        if move.source in hosts:
            self._claims.check(move.source)
        if self._window.timing.of_batch([move]) > self._window.left:
            self._outcome.out_of_time = True
        return not self._outcome.out_of_time

    def _reporting(self, run: runs.Run) -> runs.Report:
        return functools.partial(self._reporter.move, run)

    def _after_moves(self, run: runs.Run) -> None:
        """Stops if a move did harm, since the next ones may do the same."""
        done = run.having(migration.DONE)
        self._outcome.moved([job.move for job in done])
        self._window.measure_moves(done)
        harmful = [job for job in run.jobs if job.did_harm]
        if problems := [*map(_failure, harmful), *run.problems]:
            raise errors.Error('\n'.join(problems))
        self._state.save(plan=None)

    def _occupants(self, host: str) -> list[occupants.Occupant]:
        return occupants.of(self._nova, host, self._hosts[host])

    def _is_ready(self, host: str, run: runs.Run) -> bool:
        """Whether a host is empty. If not, it is tried again or skipped."""
        left = self._occupants(host)
        self._claims.check(host)
        if not left:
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
        self._claims.confirm(hosts)
        if self._window.left < self._window.timing.host_seconds:
            self._outcome.out_of_time = True
            return
        began = time.monotonic()
        self._outcome.emptied(hosts)
        self._queue.finish(hosts)
        self._patching.patch(program, hosts)
        self._window.measure_hosts(time.monotonic() - began)


def _failure(job: migration.Job) -> str:
    move = job.move
    return (
        f'The move of {move.name} ({move.server}) to {move.destination} '
        f'failed: {job.reason}'
    )
