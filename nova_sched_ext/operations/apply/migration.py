"""One move, from asking for it to the release of its source."""

import re
import time

from nova_sched_ext import reasons
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.model import ENDED_MOVES
from nova_sched_ext.operations.apply import nova_api

LEFT = 'left'
MOVING = 'moving'
DONE = 'done'
FAILED = 'failed'

SOMEBODY_ELSE = 'somebody else is moving or resizing it'
_GIVEN_UP = ('cancelled', 'error', 'failed', 'reverted')
#: Nova frees the source just after it has marked the move as ended.
RELEASE_SECONDS = 60.0
#: After a live move nova's scheduler lists the guest on its source until that
#: compute next reports its guests, which it does every 120 s by default.
STALE_SECONDS = 300.0
RETRY_SECONDS = 10.0
# Nova clears a guest's task state before it records why the move failed.
_LOOKS_FOR_A_CAUSE = 3
_NO_VALID_HOST = 'No valid host'
_REASON_CODE = re.compile(r'\[([a-z-]+)\]')


class UnexpectedState(Exception):
    """The cloud is not as the plan expects."""


def is_open(record: model.Migration | None) -> bool:
    return record is not None and record.status not in ENDED_MOVES


def is_of(record: model.Migration | None, move: plans.Move) -> bool:
    """A record has no destination until the scheduler has agreed."""
    return (
        record is not None
        and record.kind == nova_api.RECORD_KINDS[move.kind]
        and record.source_host == move.source
        and record.dest_host in (None, move.destination)
    )


def on_wrong_host(seen: nova_api.ServerState) -> UnexpectedState:
    where = f'on {seen.host}' if seen.host else f'{seen.vm_state}, on no host'
    return UnexpectedState(f'it is {where}, which the plan does not expect')


class Job:
    """A live or a cold move.

    :param may_stop: whether a cold move may stop a guest that is running.
    """

    def __init__(self, move: plans.Move, may_stop: bool) -> None:
        self.move = move
        self._may_stop = may_stop
        #: Whether the move would stop its guest, as that was last seen.
        self.stops = move.kind == 'cold'
        self.status = LEFT
        #: Why it failed, or why it is not tried.
        self.reason: str | None = None
        #: Whether nova has been asked, by this run or by an earlier one.
        self.asked = False
        #: For the message if time runs out.
        self.waiting_for = ''
        #: A delay that the operator should be told of.
        self.notice: str | None = None
        self._retry_at = 0.0
        self._refusal: compute.ComputeError | None = None
        self._looks_for_a_cause = 0
        self._arrived_at: float | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether it looks like a failure, which the next look will settle."""
        return bool(self._refusal or self._looks_for_a_cause)

    def fail(self, reason: str) -> None:
        self.status, self.reason = FAILED, reason

    def usable(
        self, seen: nova_api.ServerState | None
    ) -> nova_api.ServerState:
        if seen is None or seen.vm_state in ('deleted', 'soft-delete'):
            raise UnexpectedState('it has been deleted')
        if seen.vm_state == 'error':
            cause = f': {seen.fault}' if seen.fault else ''
            raise UnexpectedState(f'it is in ERROR on {seen.host}{cause}')
        return seen

    def is_under_way(self, seen: nova_api.ServerState) -> bool:
        """Whether the guest's latest migration, whoever began it, goes on.

        A crash can leave a record open for good, with its guest at rest.
        """
        return (
            seen.record is not None
            and is_open(seen.record)
            and bool(seen.task_state or seen.host == seen.record.dest_host)
        )

    def advance(self, nova: nova_api.NovaAPI) -> None:
        """Look at the guest, and do what is due."""
        if time.monotonic() < self._retry_at:
            return
        try:
            seen = self.usable(nova.look(self.move.server))
            if seen.host not in (self.move.source, self.move.destination):
                raise on_wrong_host(seen)
            self._advance(nova, seen)
        except compute.Unavailable as error:
            # The move goes on while the API is restarted.
            self.waiting_for = str(error)
        except (UnexpectedState, compute.ComputeError) as error:
            self.fail(str(error))

    def _advance(
        self, nova: nova_api.NovaAPI, seen: nova_api.ServerState
    ) -> None:
        record = seen.record if is_of(seen.record, self.move) else None
        if seen.task_state or seen.host == self.move.destination:
            self._refusal = None
        self.waiting_for = f'its task state is {seen.task_state}'
        if seen.vm_state == 'resized':
            self._confirm(nova, seen, record)
        elif seen.host == self.move.destination:
            self._settle(nova, record)
        elif seen.task_state:
            self.asked = self.asked or is_open(record)
        elif self.asked:
            self._stayed(nova, seen)
        else:
            self.stops = self.move.kind == 'cold' and not seen.is_stopped
            if self.stops and not self._may_stop:
                raise UnexpectedState(
                    'it is running, and a cold move would stop it; add '
                    '--allow-cold to make the move'
                )
            self._start(nova)

    def _start(self, nova: nova_api.NovaAPI) -> None:
        self.asked, self.waiting_for = True, 'it has only just begun'
        try:
            nova.start(self.move)
        except compute.ComputeError as error:
            # The next look tells whether it has begun all the same.
            self._refusal = error

    def _confirm(
        self,
        nova: nova_api.NovaAPI,
        seen: nova_api.ServerState,
        record: model.Migration | None,
    ) -> None:
        if record is None:
            # Its owner may want to revert it.
            raise UnexpectedState('it awaits the confirmation of another move')
        self.asked = True
        self.waiting_for = f'its migration is {record.status}'
        if record.status != 'finished' or seen.task_state:
            return
        try:
            nova.confirm(self.move)
        except compute.Unavailable:
            raise
        except compute.ComputeError:
            # Nova confirms by itself after resize_confirm_window.
            again = self.usable(nova.look(self.move.server))
            if again.record == record:
                raise

    def _settle(
        self, nova: nova_api.NovaAPI, record: model.Migration | None
    ) -> None:
        """The next move may need the room that this one leaves."""
        if record and record.status in _GIVEN_UP:
            raise UnexpectedState(
                f'it is on {self.move.destination}, but its migration ended '
                f'as {record.status}'
            )
        if record and is_open(record):
            self.waiting_for = f'its migration is {record.status}'
        elif record and nova.holds_room(record):
            self.waiting_for = f'it still holds room on {self.move.source}'
            self._arrived_at = self._arrived_at or time.monotonic()
            if time.monotonic() - self._arrived_at >= RELEASE_SECONDS:
                raise UnexpectedState(
                    f'it has arrived, but migration {record.uuid} keeps its '
                    f'allocation on {self.move.source}'
                )
        else:
            self.status = DONE

    def _stayed(
        self, nova: nova_api.NovaAPI, seen: nova_api.ServerState
    ) -> None:
        if self._refusal:
            raise UnexpectedState(str(self._refusal))
        state = ' in ERROR' if seen.vm_state == 'error' else ''
        self.waiting_for = f'nova left it{state} on {self.move.source}'
        cause = nova.why_failed(self.move)
        self._looks_for_a_cause += 1
        if cause and (rival := self._still_listed(nova, seen, cause)):
            self.notice = self.waiting_for = (
                f"nova's scheduler still counts server {rival}, of the same "
                f'anti-affinity group, on {self.move.destination}; waiting '
                'for that host to report its servers again'
            )
            self.asked, self._looks_for_a_cause = False, 0
            self._retry_at = time.monotonic() + RETRY_SECONDS
        elif cause or self._looks_for_a_cause >= _LOOKS_FOR_A_CAUSE:
            raise UnexpectedState(
                f'{self.waiting_for}: {cause or "it recorded no cause"}'
            )

    def _still_listed(
        self, nova: nova_api.NovaAPI, seen: nova_api.ServerState, cause: str
    ) -> str | None:
        """The guest that has left the destination, if it may be the cause.

        A scheduler without the plugin's hook gives no code for its refusal.
        """
        codes = _REASON_CODE.findall(cause) or [reasons.ANTI_AFFINITY_FULL]
        if _NO_VALID_HOST not in cause or (
            reasons.ANTI_AFFINITY_FULL not in codes
        ):
            return None
        return nova.rival_that_left(seen, self.move.destination, STALE_SECONDS)
