"""Joins the compute, image, Placement and Cyborg APIs into one cloud."""

from concurrent import futures
import dataclasses
import datetime
import re
from typing import Any

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import providers
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.cloud.api import images
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.api import session

#: Nova 31's highest. It is the first to show a server's scheduler hints.
_SERVERS_VERSION = '2.100'
_OPEN_MOVES = (
    'accepted',
    'queued',
    'preparing',
    'running',
    'pre-migrating',
    'migrating',
    'post-migrating',
    'finished',
    'confirming',
    'reverting',
)
# Only a flavor or an image with such a key can give a guest NUMA cells.
_NUMA_KEY = re.compile(
    r'hw[:_](numa_|cpu_|mem_|pmem|emulator_)|resources[\w-]*:PCPU'
)
# Between this machine's clock and the controllers'.
_CLOCK_SKEW = datetime.timedelta(minutes=5)
_UNREADABLE = (
    model.Gap(
        'host-topology',
        'hosts',
        "The APIs do not give hosts' NUMA cells, CPU sets, PCI devices or "
        'cells.',
    ),
    model.Gap('options', 'nova.conf', 'The APIs do not give nova.conf.'),
)


class Reader(reading.Reader):
    """Without the compute API there is no cloud, so its failure is raised."""

    def __init__(
        self, apis: session.Session, progress: providers.Progress | None = None
    ) -> None:
        super().__init__(progress)
        self._apis = apis
        self._nova = compute.Client(apis.service('compute'))
        self._traits = images.Traits(apis.service('image'))

    def _placement_transport(self) -> session.Service:
        return self._apis.service('placement')

    def _cyborg_adapter(self) -> session.Service | None:
        if self._apis.offers('accelerator'):
            return self._apis.service('accelerator')
        return None

    def _read(self, *, with_guests: bool) -> None:
        for gap in _UNREADABLE:
            self._add_gap(gap.kind, gap.name, gap.cause)
        self._progress('Reading hosts', 0, 0)
        hypervisors = self._hypervisors()
        aggregates = self._nova.get('/os-aggregates')['aggregates']
        self._update(
            aggregates=tuple(map(replies.aggregate, aggregates)),
            flavors=tuple(map(replies.flavor, self._nova.flavors())),
        )
        self._read_providers(with_allocations=with_guests)
        roots = {provider.uuid: provider for provider in self._cloud.providers}
        hosts = [replies.host(h, roots.get(h['id'])) for h in hypervisors]
        hosts.sort(key=lambda host: (host.name, host.node))
        self._update(hosts=tuple(hosts))
        if with_guests:
            self._read_guests()

    def _hypervisors(self) -> list[Any]:
        # The other listings leave a cell that is down out in silence.
        lost = sorted(
            service['host']
            for service in self._nova.compute_services()
            if service['status'] == 'UNKNOWN'
        )
        if not lost:
            return list(self._nova.hypervisors())
        gap = ('cell', f'of {lost[0]}')
        self._add_gap(*gap, 'the compute API cannot reach its database')
        with self._or_gap(*gap):
            return list(self._nova.hypervisors())
        return []

    def _read_guests(self) -> None:
        self._progress('Reading guests', 0, 0)
        recent = reading.timestamp(self._began - _CLOCK_SKEW)
        guests, changed, unknown_images = {}, set(), set()
        # A server that is deleted softly keeps its host and its allocations.
        for query in ({}, {'deleted': True, 'status': 'SOFT_DELETED'}):
            for server in self._nova.servers(_SERVERS_VERSION, **query):
                if server['status'] == 'UNKNOWN' and 'name' not in server:
                    # All that is known of a server in a cell that is down.
                    continue
                if server['status'] == 'ERROR' and 'fault' not in server:
                    server = self._with_fault(server)
                image = server['image']
                traits = self._traits.of(image['id']) if image else None
                guests[server['id']] = replies.guest(server, traits or {})
                if traits is None:
                    unknown_images.add(server['id'])
                if server['updated'] >= recent:
                    changed.add(server['id'])
                self._progress(f'Reading guests ({len(guests)})', 0, 0)
        if unknown_images:
            self._add_gap(
                'images',
                'images',
                f'The image properties of {len(unknown_images)} server(s) '
                'are not all known: they boot from a volume, or their image '
                'cannot be read.',
            )
        group_of, moves = self._read_groups(), self._moves()
        cells = self._cells([g for g in guests.values() if _may_have_cells(g)])
        self._keep_guests(
            [
                self._with_allocations(
                    dataclasses.replace(
                        guest,
                        group=group_of.get(uuid),
                        numa_cells=cells.get(uuid, ()),
                        migration=moves.get(uuid),
                    ),
                    changed=uuid in changed or uuid in moves,
                )
                for uuid, guest in guests.items()
            ]
        )

    def _with_fault(self, server: Any) -> Any:
        """Nova 31's listing has only the faults of its default cell."""
        try:
            alone = self._nova.get(f'/servers/{server["id"]}')['server']
        except compute.NotFound:
            return server
        return {**server, 'fault': alone.get('fault')}

    def _read_groups(self) -> dict[str, str]:
        """Returns each member's group."""
        groups, group_of = {}, {}
        for reply in self._nova.server_groups():
            if reply['policy']:
                groups[reply['id']] = replies.group(reply)
                group_of.update(dict.fromkeys(reply['members'], reply['id']))
        self._update(groups=tuple(groups.values()))
        return group_of

    def _moves(self) -> dict[str, model.Migration]:
        """Each guest's latest move, unless that has ended."""
        moving = {
            reply['instance_uuid']
            for status in _OPEN_MOVES
            for reply in self._nova.migrations(status=status)
        }
        # A crash can leave a record open for good. A later one proves it dead.
        latest = (
            next(self._nova.migrations(instance_uuid=uuid, limit=1), None)
            for uuid in moving
        )
        return {
            reply['instance_uuid']: replies.migration(reply)
            for reply in latest
            if reply and reply['uuid'] and reply['status'] in _OPEN_MOVES
        }

    def _cells(
        self, guests: list[model.Guest]
    ) -> dict[str, tuple[model.GuestCell, ...]]:
        def ask(guest: model.Guest) -> tuple[model.GuestCell, ...]:
            try:
                topology = self._nova.get(f'/servers/{guest.uuid}/topology')
            except compute.NotFound:
                return ()
            return replies.guest_cells(topology)

        cells = {}
        pool = futures.ThreadPoolExecutor(providers.PARALLEL_CALLS)
        try:
            for guest, found in zip(
                guests, pool.map(ask, guests), strict=True
            ):
                cells[guest.uuid] = found
                self._progress('Reading pins', len(cells), len(guests))
        finally:
            pool.shutdown(cancel_futures=True)
        return cells


def _may_have_cells(guest: model.Guest) -> bool:
    """Asking costs a request for each guest."""
    keys = (*guest.flavor.extra_specs, *guest.image_properties)
    return bool(guest.host) and (
        guest.volume_backed or any(map(_NUMA_KEY.match, keys))
    )
