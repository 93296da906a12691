"""How new guests would be booted, and which hosts a question is about."""

import dataclasses

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.room import hypothetical_guest


@dataclasses.dataclass(frozen=True)
class Scope:
    zone: str | None = None
    project: str | None = None
    volume_backed: bool = False
    #: The UUID of the only aggregate whose hosts are counted, and fail.
    aggregate: str | None = None
    #: The UUIDs of the hosts that are retired. Their guests must leave.
    without: frozenset[str] = frozenset()

    def guest(
        self, cloud: index.Index, flavor: model.Flavor, number: int = 1
    ) -> model.Guest:
        zone = self.zone or hypothetical_guest.default_zone(cloud)
        guest = hypothetical_guest.guest(
            flavor, zone, self.project, number, self.volume_backed
        )
        return dataclasses.replace(guest, name=f'new-{guest.name}')

    def hosts(self, cloud: index.Index) -> list[model.Host]:
        inside = {
            name
            for aggregate in cloud.cloud.aggregates
            if aggregate.uuid == self.aggregate
            for name in aggregate.hosts
        }
        return [
            host
            for host in cloud.hosts
            if host.uuid not in self.without
            and (not self.aggregate or host.name in inside)
            and (not self.zone or cloud.zone_of(host.name) == self.zone)
        ]

    def hosts_for(self, cloud: index.Index, guest: model.Guest) -> list[str]:
        """The UUIDs of those that are in a new guest's zone."""
        in_zone = dataclasses.replace(self, zone=guest.zone)
        return [host.uuid for host in in_zone.hosts(cloud)]
