"""One move, from asking for it to the release of its source."""

from collections.abc import Callable
import re
import time

from nova_sched_ext import reasons
from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import recovery
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.model import ENDED_MOVES
from nova_sched_ext.operations.apply import nova_api
from nova_sched_ext.operations.apply import readiness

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
#: How long an action whose reply was lost may take to show its effect.
LOST_SECONDS = 30.0
#: How often a slow move says how far it has got.
NOTICE_SECONDS = 15.0
# Nova clears a guest's task state before it records why the move failed, and
# before it sets ERROR.
_LOOKS_AFTER_A_FAILURE = 3
_NO_VALID_HOST = 'No valid host'
# Nova records the message of its own exceptions, and the class of any other.
_UNREACHABLE = re.compile(
    'Connect(Failure|Timeout|ionFailed)|MessagingTimeout|'
    '(Service|Hypervisor)Unavailable|hypervisor is broken|is unavailable|'
    'Unable to replace instance claim'
)
_REASON_CODE = re.compile(r'\[([a-z-]+)\]')


class UnexpectedState(Exception):
    """The cloud is not as the plan expects. The guest is as it was."""


class Harm(Exception):
    """The guest is, or may be, worse off. So no other move may begin."""


def is_open(record: model.Migration | None) -> bool:
    return record is not None and record.status not in ENDED_MOVES


def is_of(record: model.Migration | None, move: plans.Move) -> bool:
    """Whether it is this move's record, which at first has no destination."""
    return (
        record is not None
        and record.kind == plans.KINDS[move.kind].record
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

    def __init__(
        self, move: plans.Move, nova: nova_api.NovaAPI, may_stop: bool
    ) -> None:
        self.move = move
        self._nova = nova
        self._may_stop = may_stop
        #: Whether the move would stop its guest, as that was last seen.
        self.stops = move.kind == 'cold'
        self.status = LEFT
        #: Why it failed, or why it is not tried.
        self.reason: str | None = None
        self.did_harm = False
        #: Whether nova has been asked, by this run or by an earlier one.
        self.asked = False
        #: How long it took, if this run asked for it and saw it end.
        self.seconds: float | None = None
        #: What it waits for, which the message names if time runs out.
        self.waiting_for = ''
        #: A delay that the operator should be told of.
        self.notice: str | None = None
        self._began_at: float | None = None
        self._retry_at = 0.0
        self._notice_at: float | None = None
        #: When each action was sent, and the error in reply to it, if any.
        self._sent: dict[object, tuple[float, Exception | None]] = {}
        self._failed_looks = 0
        self._ended_at: float | None = None
        #: Whether it looks like a failure, which a later look will settle.
        self.in_doubt = False

    def fail(self, reason: str, *, harm: bool = False) -> None:
        self.status, self.reason, self.did_harm = FAILED, reason, harm

    def usable(
        self, seen: nova_api.ServerState | None
    ) -> nova_api.ServerState:
        if seen is None or seen.vm_state in ('deleted', 'soft-delete'):
            raise UnexpectedState('it has been deleted')
        if seen.vm_state == 'error':
            raise (Harm if self.asked else UnexpectedState)(self.error(seen))
        return seen

    def error(self, seen: nova_api.ServerState) -> str:
        """Describes a guest in ERROR, and its cure."""
        cause = f': {seen.fault.rstrip(".")}' if seen.fault else ''
        is_up = seen.host and self._nova.service(seen.host)['state'] == 'up'
        cure = recovery.from_error(
            self.move.server, seen.power_state, bool(is_up)
        )
        return f'it is in ERROR on {seen.host}{cause}. {cure}'

    def is_under_way(self, seen: nova_api.ServerState) -> bool:
        """Whether the guest's latest migration, whoever began it, goes on.

        A crash can leave a record open for good, with its guest at rest.
        """
        return (
            seen.record is not None
            and is_open(seen.record)
            and bool(seen.task_state or seen.host == seen.record.dest_host)
        )

    def has_more_to_do(self, seen: nova_api.ServerState) -> bool:
        """Whether an earlier run's move has arrived, but is not done yet."""
        return seen.record is not None and self._nova.holds_room(seen.record)

    def advance(self, checks: readiness.Checks) -> None:
        """Look at the guest, and do what is due.

        What is no fault of this move, such as an outage, is raised.
        """
        if time.monotonic() < self._retry_at:
            return
        try:
            seen = self.usable(self._nova.look(self.move.server))
            if seen.host not in (self.move.source, self.move.destination):
                raise on_wrong_host(seen)
            self.in_doubt = False
            self._advance(seen, checks)
            self._follow(checks)
        except (http.Outage, readiness.SourceAlive):
            raise
        except (UnexpectedState, readiness.Unfit) as error:
            self.fail(str(error))
        except (Harm, compute.ComputeError) as error:
            self.fail(str(error), harm=True)

    def look_again(self) -> None:
        """Fails the move if nova has set ERROR since it seemed to end."""
        seen = self._nova.look(self.move.server)
        if seen and seen.vm_state == 'error':
            self.fail(self.error(seen), harm=True)

    def _advance(
        self, seen: nova_api.ServerState, checks: readiness.Checks
    ) -> None:
        record = seen.record if is_of(seen.record, self.move) else None
        self.waiting_for = f'its task state is {seen.task_state}'
        if seen.vm_state == 'resized':
            self._confirm(seen, record)
        elif seen.host == self.move.destination:
            self._settle(record)
        elif seen.task_state:
            self.asked = self.asked or is_open(record)
            self._took_effect(record)
        elif self.asked:
            self._stayed(seen)
        else:
            self.stops = self.move.kind == 'cold' and not seen.is_stopped
            if self.stops and not self._may_stop:
                raise UnexpectedState(
                    'it is running, and a cold move would stop it; add '
                    '--allow-cold to make the move'
                )
            checks.before(self.move, seen)
            self._start()

    def _follow(self, checks: readiness.Checks) -> None:
        """Tells of a slow move, and does not wait for a host that has died."""
        now = time.monotonic()
        if self.status == DONE and self._began_at is not None:
            self.seconds = now - self._began_at
        if self.status != MOVING or not self.asked:
            return
        self._notice_at = self._notice_at or now + NOTICE_SECONDS
        if now < self._notice_at:
            return
        self._notice_at = now + NOTICE_SECONDS
        if host := checks.host_down(self.move):
            raise Harm(
                f'nova-compute on {host} went down during the move, and '
                f'{self.waiting_for}. Bring it back, and run this again.'
            )
        self.notice = self.waiting_for
        if self.move.kind == 'live':
            percent = self._nova.percent_copied(self.move.server)
            if percent is not None:
                self.notice = f'{percent}% copied'
        if self._began_at is not None:
            self.notice += f', after {now - self._began_at:.0f} s'

    def _send(self, action: Callable[[plans.Move], None]) -> None:
        """Sends an action, but never twice.

        Nova may act even if it replies with an error. So the error is raised
        only if the guest looks unchanged and this is called again.
        """
        if action not in self._sent:
            self._sent[action] = time.monotonic(), None
            try:
                action(self.move)
            except compute.ComputeError as error:
                self._sent[action] = time.monotonic(), error
                self.in_doubt = True
            return
        sent_at, reply = self._sent[action]
        if isinstance(reply, compute.Unavailable):
            self.in_doubt, self.waiting_for = True, str(reply)
            if time.monotonic() - sent_at >= LOST_SECONDS:
                raise Harm(
                    'nova may yet act on a request that it did not answer, '
                    f'so the request was not repeated. {reply}'
                )
        elif reply:
            is_harmless = action == self._nova.start
            raise (UnexpectedState if is_harmless else Harm)(str(reply))

    def _start(self) -> None:
        self.asked, self.waiting_for = True, 'it has only just begun'
        self._began_at = time.monotonic()
        self._send(self._nova.start)

    def _took_effect(self, record: model.Migration | None) -> None:
        """Forgets an error in reply to the request for a move that began."""
        if is_open(record):
            self._sent.pop(self._nova.start, None)

    def _confirm(
        self, seen: nova_api.ServerState, record: model.Migration | None
    ) -> None:
        if record is None:
            # Its owner may want to revert it.
            raise UnexpectedState('it awaits the confirmation of another move')
        self.asked = True
        self.waiting_for = f'its migration is {record.status}'
        if record.status == 'finished' and not seen.task_state:
            self._send(self._nova.confirm)

    def _settle(self, record: model.Migration | None) -> None:
        """Waits until the source is freed, as the next move may need it."""
        if record and record.status in _GIVEN_UP:
            self._failed_looks += 1
            self.in_doubt = True
            if self._failed_looks >= _LOOKS_AFTER_A_FAILURE:
                raise Harm(
                    f'it has reached {self.move.destination}, but its '
                    f'migration ended as {record.status}. Check that it works.'
                )
        elif record and is_open(record):
            self.waiting_for = f'its migration is {record.status}'
        elif self._is_released(record):
            self.status = DONE

    def _is_released(self, record: model.Migration | None) -> bool:
        """Whether a move that has ended holds no allocation any more."""
        if not (record and self._nova.holds_room(record)):
            return True
        self.waiting_for = f'it still holds room on {self.move.source}'
        self._ended_at = self._ended_at or time.monotonic()
        if time.monotonic() - self._ended_at < RELEASE_SECONDS:
            return False
        raise Harm(
            f'its migration {record.uuid} is {record.status}, but keeps its '
            f'allocation on {self.move.source}. "audit" says how to free it.'
        )

    def _stayed(self, seen: nova_api.ServerState) -> None:
        """Nova was asked, and the guest is at rest on its source."""
        if self._nova.start in self._sent:
            self._send(self._nova.start)
            if self.in_doubt:
                return
        state = ' in ERROR' if seen.vm_state == 'error' else ''
        self.waiting_for = f'nova left it{state} on {self.move.source}'
        cause = self._nova.why_failed(self.move)
        self._failed_looks += 1
        self.in_doubt = True
        if cause and not state and (rival := self._still_listed(seen, cause)):
            self.notice = self.waiting_for = (
                f"nova's scheduler still counts server {rival}, of the same "
                f'anti-affinity group, on {self.move.destination}; waiting '
                'for that host to report its servers again'
            )
            self.asked, self.in_doubt, self._failed_looks = False, False, 0
            self._sent.clear()
            self._retry_at = time.monotonic() + RETRY_SECONDS
        elif self._failed_looks >= _LOOKS_AFTER_A_FAILURE:
            if not self._is_released(seen.record):
                return
            if not cause:
                cause = 'it recorded no cause'
                if seen.record and seen.record.status == 'cancelled':
                    cause = 'the move was aborted'
            refusal = self._refused(seen, f'{self.waiting_for}: {cause}')
            if isinstance(refusal, Harm) or not _UNREACHABLE.search(cause):
                raise refusal
            self.fail(str(refusal))
            raise http.Outage(
                'Nova could not reach a service for the move of '
                f'{self.move.name}, and the next move might fare worse.'
            )

    def _refused(self, seen: nova_api.ServerState, message: str) -> Exception:
        return UnexpectedState(message)

    def _still_listed(
        self, seen: nova_api.ServerState, cause: str
    ) -> str | None:
        """A member of its group that has just left the destination, if any.

        The scheduler may still count that member there. Without the plugin's
        hook a refusal has no code, so any refusal may have this cause.
        """
        codes = _REASON_CODE.findall(cause) or [reasons.ANTI_AFFINITY_FULL]
        if _NO_VALID_HOST not in cause or (
            reasons.ANTI_AFFINITY_FULL not in codes
        ):
            return None
        return self._nova.rival_that_left(
            seen, self.move.destination, STALE_SECONDS
        )
