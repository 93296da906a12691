"""The move of a guest whose host is down."""

from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.operations.apply import migration
from nova_sched_ext.operations.apply import nova_api


def source_is_up(host: str) -> str:
    return (
        f'nova reports {host} as up, and a server that runs on two hosts '
        'corrupts its volumes'
    )


class Evacuation(migration.Job):
    """Nova takes a guest in ERROR, and one whose task died with its host."""

    def __init__(self, move: plans.Move) -> None:
        super().__init__(move, may_stop=False)
        # Nova starts every guest that it evacuates from ERROR. That may be a
        # stopped guest whose evacuation it refused, or a suspended one.
        self._stop_afterwards = False

    def usable(
        self, seen: nova_api.ServerState | None
    ) -> nova_api.ServerState:
        if seen and seen.vm_state == 'error' and seen.host == self.move.source:
            return seen
        return super().usable(seen)

    def is_under_way(self, seen: nova_api.ServerState) -> bool:
        """Nova ends a rebuilt guest's task before it records the new host."""
        if seen.record and seen.record.kind == 'evacuation':
            return migration.is_open(seen.record)
        return super().is_under_way(seen)

    def _advance(
        self, nova: nova_api.NovaAPI, seen: nova_api.ServerState
    ) -> None:
        record = (
            seen.record if migration.is_of(seen.record, self.move) else None
        )
        if record and migration.is_open(record):
            self.asked, self._refusal = True, None
            self.waiting_for = f'its evacuation is {record.status}'
        elif seen.host == self.move.destination:
            self._refusal = None
            self._finish(nova, seen)
        elif self.is_under_way(seen):
            raise migration.UnexpectedState(migration.SOMEBODY_ELSE)
        elif not self.asked:
            if nova.service(self.move.source)['state'] != 'down':
                raise migration.UnexpectedState(source_is_up(self.move.source))
            if seen.vm_state in mobility.RESET_STATES:
                nova.reset_to_error(self.move)
            self._stop_afterwards = seen.powered_off and seen.vm_state not in (
                'active',
                'stopped',
            )
            self._start(nova)
        elif self._refusal or not (
            record and record.status in nova_api.ARRIVED
        ):
            # Otherwise it arrived between the reads of the guest and of its
            # record.
            self._stayed(nova, seen)

    def _finish(
        self, nova: nova_api.NovaAPI, seen: nova_api.ServerState
    ) -> None:
        """The source frees its allocation only when it starts again."""
        if not self._stop_afterwards or seen.is_stopped:
            self.status = migration.DONE
            return
        self.waiting_for = 'it is being stopped again'
        if not seen.task_state:
            nova.stop(self.move)
