"""One move, from asking for it to the release of its source."""

import time

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.model import ENDED_MOVES
from nova_sched_ext.repair.apply import nova_api

LEFT = 'left'
MOVING = 'moving'
DONE = 'done'
FAILED = 'failed'

ARRIVED = ('completed', 'confirmed')
_GIVEN_UP = ('cancelled', 'error', 'failed', 'reverted')
#: Nova frees the source just after it has marked the move as ended.
RELEASE_SECONDS = 60.0
# Nova lets go of a guest before it records why the move failed.
_LOOKS_FOR_A_CAUSE = 3


class Surprise(Exception):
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


def usable(seen: nova_api.Sighting | None) -> nova_api.Sighting:
    if seen is None or seen.vm_state in ('deleted', 'soft-delete'):
        raise Surprise('it has been deleted')
    if seen.vm_state == 'error':
        cause = f': {seen.fault}' if seen.fault else ''
        raise Surprise(f'it is in ERROR on {seen.host}{cause}')
    return seen


def astray(seen: nova_api.Sighting) -> Surprise:
    where = f'on {seen.host}' if seen.host else f'{seen.vm_state}, on no host'
    return Surprise(f'it is {where}, which the plan does not expect')


class Journey:
    def __init__(self, move: plans.Move) -> None:
        self.move = move
        self.status = LEFT
        #: Why it failed.
        self.reason: str | None = None
        #: Whether nova has been asked, by this run or by an earlier one.
        self.asked = False
        #: For the message if time runs out.
        self.waiting_for = ''
        self._refusal: compute.ComputeError | None = None
        self._looks_for_a_cause = 0
        self._arrived_at: float | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether it looks like a failure, which the next look will settle."""
        return bool(self._refusal or self._looks_for_a_cause)

    def fail(self, reason: str) -> None:
        self.status, self.reason = FAILED, reason

    def advance(self, nova: nova_api.NovaAPI) -> None:
        """Look at the guest, and do what is due."""
        try:
            self._advance(nova, usable(nova.look(self.move.server)))
        except compute.Unavailable as error:
            # The move goes on while the API is restarted.
            self.waiting_for = str(error)
        except (Surprise, compute.ComputeError) as error:
            self.fail(str(error))

    def _advance(
        self, nova: nova_api.NovaAPI, seen: nova_api.Sighting
    ) -> None:
        record = seen.record if is_of(seen.record, self.move) else None
        if seen.host not in (self.move.source, self.move.destination):
            raise astray(seen)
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
            self._stayed(nova)
        else:
            self.asked, self.waiting_for = True, 'it has only just begun'
            try:
                nova.start(self.move)
            except compute.ComputeError as error:
                # The next look tells whether it has begun all the same.
                self._refusal = error

    def _confirm(
        self,
        nova: nova_api.NovaAPI,
        seen: nova_api.Sighting,
        record: model.Migration | None,
    ) -> None:
        if record is None:
            # Its owner may want to revert it.
            raise Surprise('it awaits the confirmation of another move')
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
            again = usable(nova.look(self.move.server))
            if again.record == record:
                raise

    def _settle(
        self, nova: nova_api.NovaAPI, record: model.Migration | None
    ) -> None:
        """The next move may need the room that this one leaves."""
        if record and record.status in _GIVEN_UP:
            raise Surprise(
                f'it is on {self.move.destination}, but its migration ended '
                f'as {record.status}'
            )
        if record and is_open(record):
            self.waiting_for = f'its migration is {record.status}'
        elif record and nova.holds_room(record):
            self.waiting_for = f'it still holds room on {self.move.source}'
            self._arrived_at = self._arrived_at or time.monotonic()
            if time.monotonic() - self._arrived_at >= RELEASE_SECONDS:
                raise Surprise(
                    f'it has arrived, but migration {record.uuid} keeps its '
                    f'allocation on {self.move.source}'
                )
        else:
            self.status = DONE

    def _stayed(self, nova: nova_api.NovaAPI) -> None:
        if self._refusal:
            raise Surprise(str(self._refusal))
        self.waiting_for = f'nova left it on {self.move.source}'
        cause = nova.why_failed(self.move)
        self._looks_for_a_cause += 1
        if cause or self._looks_for_a_cause >= _LOOKS_FOR_A_CAUSE:
            raise Surprise(
                f'{self.waiting_for}: {cause or "it recorded no cause"}'
            )
