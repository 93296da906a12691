"""Joins what the services' APIs show into one cloud."""

from collections.abc import Callable
import dataclasses
import datetime
import functools
from typing import Any, TypeVar

import os_traits

from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.analysis import ports
from nova_sched_ext.cloud.analysis.guests import may_have_cells
from nova_sched_ext.cloud.api import cells
from nova_sched_ext.cloud.api import compute
from nova_sched_ext.cloud.api import images
from nova_sched_ext.cloud.api import networks
from nova_sched_ext.cloud.api import replies
from nova_sched_ext.cloud.api import session
from nova_sched_ext.progress import Progress
from nova_sched_ext.progress import silent

T = TypeVar('T')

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
# How far this machine's clock may be from those of the controllers.
_CLOCK_SKEW = datetime.timedelta(minutes=5)
_UNREADABLE = (
    model.Gap(
        'host-topology',
        'hosts',
        "The APIs do not give hosts' NUMA nodes, CPU sets or PCI devices.",
    ),
    model.Gap('options', 'nova.conf', 'The APIs do not give nova.conf.'),
)


class Reader(reading.Reader):
    """Without the compute API there is no cloud, so its failure is raised."""

    def __init__(
        self, apis: session.Session, progress: Progress = silent
    ) -> None:
        super().__init__(progress)
        self._apis = apis
        self._nova = compute.Client(apis.service('compute'))
        self._images = images.Images(apis)

    @property
    def target(self) -> str:
        return self._apis.target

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
        if not any(kind == 'cell' for kind, _ in self._gaps):
            hosts = cells.assigned(self._nova, hosts)
        self._update(hosts=tuple(hosts))
        if with_guests:
            self._read_guests()

    def _lost_cell(self) -> str | None:
        """Records a cell that is down, which other listings just leave out."""
        lost = [
            service['host']
            for service in self._nova.compute_services()
            if service['status'] == 'UNKNOWN'
        ]
        if not lost:
            return None
        name = f'of {min(lost)}'
        self._add_gap(
            'cell', name, 'the compute API cannot reach its database'
        )
        return name

    def _hypervisors(self) -> list[Any]:
        if not (cell := self._lost_cell()):
            return list(self._nova.hypervisors())
        with self._or_gap('cell', cell):
            return list(self._nova.hypervisors())
        return []

    def _read_guests(self) -> None:
        self._progress('Reading guests', 0, 0)
        recent = reading.timestamp(self._began - _CLOCK_SKEW)
        guests, changed, unknown_images, wired = {}, set(), set(), set()
        # A server that is deleted softly keeps its host and its allocations.
        for query in ({}, {'deleted': True, 'status': 'SOFT_DELETED'}):
            for server in self._nova.servers(_SERVERS_VERSION, **query):
                if server['status'] == 'UNKNOWN' and 'name' not in server:
                    # All that is known of a server in a cell that is down.
                    continue
                if server['status'] == 'DELETED':
                    # It was deleted softly while its host was down, which is
                    # final. Nova lists it until the database is archived.
                    continue
                if server['status'] == 'ERROR' and 'fault' not in server:
                    server = self._with_fault(server)
                image = self._images.of(server)
                guests[server['id']] = replies.guest(server, image)
                if not image:
                    unknown_images.add(server['id'])
                if server['addresses']:
                    wired.add(server['id'])
                if server['updated'] >= recent:
                    changed.add(server['id'])
                self._progress(f'Reading guests ({len(guests)})', 0, 0)
        # A cell may have gone down since the hosts were read.
        self._lost_cell()
        if unknown_images:
            self._add_gap(
                'images',
                'images',
                f'The image properties of {len(unknown_images)} server(s) '
                'are not all known: their image is deleted, or Glance or '
                'Cinder does not show it.',
            )
        guests = self._with_ports(guests, wired)
        group_of, moves = self._read_groups(), self._moves()
        placed = [guest for guest in guests.values() if guest.host]
        # Each of these costs a request for each guest that is asked about.
        pins = self._ask_each(
            'Reading pins', self._cells, list(filter(may_have_cells, placed))
        )
        shares = self._ask_each(
            'Reading shares', self._has_shares, self._may_have_shares(placed)
        )
        self._keep_guests(
            [
                self._with_allocations(
                    dataclasses.replace(
                        guest,
                        group=group_of.get(uuid),
                        numa_cells=pins.get(uuid, ()),
                        has_shares=shares.get(uuid, False),
                        migration=moves.get(uuid),
                    ),
                    changed=uuid in changed or uuid in moves,
                )
                for uuid, guest in guests.items()
            ]
        )

    def _with_ports(
        self, guests: dict[str, model.Guest], wired: set[str]
    ) -> dict[str, model.Guest]:
        """:param wired: the UUIDs of the guests that have an address."""
        found, unknown = dict[str, list[model.Port]](), wired
        self._progress('Reading ports', 0, 0)
        neutron = http.Client(self._apis.service('network'), name='Neutron')
        try:
            # A port may have no address, so Neutron is asked whenever it
            # exists.
            if wired or self._apis.offers('network'):
                routed = bool(index.Index(self._cloud).segments)
                found, unknown = networks.read(neutron, routed=routed), set()
        except Exception as error:
            if wired:
                self._add_gap('ports', 'neutron', redact.cause(error))
        completed = {}
        for uuid, guest in guests.items():
            own = tuple(found.get(uuid, ()))
            completed[uuid] = dataclasses.replace(
                guest,
                ports=None if uuid in unknown else own,
                pci_ports=any(p.vnic_type in ports.PCI_TYPES for p in own),
                accelerated_ports=any(
                    p.vnic_type.startswith(ports.ACCELERATED) for p in own
                ),
            )
        return completed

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

    def _cells(self, uuid: str) -> tuple[model.GuestCell, ...]:
        return replies.guest_cells(self._nova.get(f'/servers/{uuid}/topology'))

    def _has_shares(self, uuid: str) -> bool | None:
        """Nova 31 and 32 show them only to the server's own project."""
        path = f'/servers/{uuid}/shares'
        try:
            return bool(self._nova.get(path, _SERVERS_VERSION)['shares'])
        except compute.Forbidden:
            return None

    def _may_have_shares(self, guests: list[model.Guest]) -> list[model.Guest]:
        """Nova attaches a share only where it can share a guest's memory."""
        cloud = index.Index(self._cloud)

        def possible(guest: model.Guest) -> bool:
            host = cloud.host_of(guest)
            traits = cloud.traits_of(host) if host else ()
            return os_traits.COMPUTE_STORAGE_VIRTIO_FS in traits and (
                os_traits.COMPUTE_MEM_BACKING_FILE in traits
                or 'hw:mem_page_size' in guest.flavor.extra_specs
            )

        return list(filter(possible, guests))

    def _ask_each(
        self, stage: str, ask: Callable[[str], T], guests: list[model.Guest]
    ) -> dict[str, T]:
        """By UUID. A guest that was deleted meanwhile is left out."""
        progress = functools.partial(self._progress, stage)
        uuids = [guest.uuid for guest in guests]
        return dict(http.ask_each(ask, uuids, progress))
