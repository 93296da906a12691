"""What is looked at just before a move, because nova would not refuse it.

Nova puts a guest in ERROR if a service fails it in the middle of a move.
"""

import contextlib
import time
from typing import Any

from oslo_utils import timeutils

from nova_sched_ext import errors
from nova_sched_ext.cloud import disabling
from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.api import session
from nova_sched_ext.operations.apply import nova_api

POLL_SECONDS = 2.0
#: A compute that has not reported for so long has stopped.
SILENT_SECONDS = 180.0
# A source is dead if it stays silent for so many of the destination's reports.
# The first may come at once, so they span two whole intervals.
_PEER_REPORTS = 3
# Diagnostics also fail for reasons that harm no move.
_HYPERVISOR_FAILURES = 'HypervisorUnavailable', 'MessagingTimeout'


class Unfit(Exception):
    """This move must not be made. Others may be."""


class SourceAlive(errors.Error):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f'{evidence}, and a server that runs on two hosts corrupts its '
            'volumes'
        )


class Checks:
    def __init__(self, nova: nova_api.NovaAPI) -> None:
        self._nova = nova
        #: For each host that proved silent, when its service last changed.
        self._silent: dict[str, str | None] = {}

    def before(self, move: plans.Move, seen: nova_api.ServerState) -> None:
        """Raises Unfit, or another error if no move at all may begin."""
        nova = self._nova
        if move.kind == 'evacuate':
            self.source_is_dead(move)
        else:
            source_works(nova.service(move.source))
        destination = nova.service(move.destination)
        if destination['state'] != 'up':
            raise http.Outage(f'nova-compute on {move.destination} is down.')
        if destination['status'] != 'enabled':
            raise Unfit(f'{move.destination} is disabled')
        if move.kind != 'live':
            self._guest_survives(move)
        if move.kind != 'evacuate' and not seen.is_stopped:
            self._hypervisor_answers(move)
        self._neutron_answers(move.server)
        nova.ask_placement(f'/allocations/{move.server}')

    def host_down(self, move: plans.Move) -> str | None:
        """A host that the move needs, and that nova reports as down."""
        hosts = [move.destination]
        if move.kind != 'evacuate':
            hosts.append(move.source)
        service = self._nova.service
        return next((h for h in hosts if service(h)['state'] != 'up'), None)

    def source_is_dead(self, move: plans.Move) -> None:
        """Nova calls a service down once it is forced down, even a live one.

        The APIs do not say how often computes report. So the source is watched
        until the destination has reported a few times.
        """
        host = move.source
        source = self._nova.service(host)
        if source['state'] != 'down':
            raise SourceAlive(f'nova reports {host} as up')
        last = source['updated_at']
        if not source['forced_down'] or self._silent.get(host, '') == last:
            return
        deadline, reports = time.monotonic() + SILENT_SECONDS, set[str]()
        while len(reports) <= _PEER_REPORTS and time.monotonic() < deadline:
            now = self._nova.service(move.destination)['updated_at']
            reports.add(now)
            if self._nova.service(host)['updated_at'] != last:
                raise SourceAlive(
                    f'{host} is forced down, but its nova-compute still '
                    'reports'
                )
            if _seconds_between(last, now) >= SILENT_SECONDS:
                break
            time.sleep(POLL_SECONDS)
        self._silent[host] = last

    def note_own_change(self, host: str) -> None:
        """Disabling a service changes its time too, and is no sign of life."""
        if host in self._silent:
            self._silent[host] = self._nova.service(host)['updated_at']

    def _guest_survives(self, move: plans.Move) -> None:
        """Repeats two of the planner's checks, because a plan may be old."""
        server = self._nova.details(move.server)
        if move.kind == 'cold' and mobility.secret_is_owners(
            replies.guest(server, {})
        ):
            raise Unfit(
                "only its owner can read its vTPM's secret, so an "
                "administrator's cold move would leave it in ERROR"
            )
        image = server['image'] and server['image']['id']
        if (
            move.kind == 'evacuate'
            and move.loses_disk is not False
            and image
            and self._nova.apis.offers('image')
            and _is_deleted(self._nova.apis.service('image'), image)
        ):
            raise Unfit(
                f'its image {image} is deleted, so nova cannot rebuild it. '
                f'Its disk is intact only on {move.source}: repair that host'
            )

    def _hypervisor_answers(self, move: plans.Move) -> None:
        """Nova does not report a dead hypervisor on a disabled host."""
        try:
            self._nova.once.get(f'/servers/{move.server}/diagnostics')
        except compute.ComputeError as error:
            if any(cause in str(error) for cause in _HYPERVISOR_FAILURES):
                raise http.Outage(
                    f'The hypervisor of {move.source} does not answer. Check '
                    'its nova-compute and libvirtd.'
                ) from None

    def _neutron_answers(self, server: str) -> None:
        """Asks through nova, because it is nova that must reach Neutron."""
        with contextlib.suppress(compute.ComputeError):
            try:
                self._nova.patient.get(f'/servers/{server}/os-interface')
            except compute.Unavailable as error:
                message = f'Nova cannot list ports; check Neutron. {error}'
                raise http.Outage(message) from None


def source_works(service: Any) -> None:
    """Raises if no guest can migrate from the service's host."""
    host = service['host']
    if service['state'] != 'up':
        raise http.Outage(f'nova-compute on {host} is down.')
    if disabling.is_automatic(service['disabled_reason']):
        raise http.Outage(
            f'Nova has lost the hypervisor of {host} '
            f'("{service["disabled_reason"]}"). Start its libvirtd.'
        )


def _seconds_between(earlier: str | None, later: str | None) -> float:
    if not (earlier and later):
        return 0.0
    parse = timeutils.parse_isotime
    return (parse(later) - parse(earlier)).total_seconds()


def _is_deleted(glance: session.Service, image: str) -> bool:
    try:
        http.Client(glance, nova_api.PATIENCE, 'Glance').get(
            f'/images/{image}'
        )
    except http.Outage:
        raise
    except errors.Error as error:
        return isinstance(error, http.NotFound)
    return False
