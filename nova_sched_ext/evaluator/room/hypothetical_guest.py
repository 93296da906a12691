"""A guest that does not exist yet, and the hosts that are asked about it."""

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names


def guest(
    flavor: model.Flavor,
    zone: str | None = None,
    project: str | None = None,
    number: int = 1,
) -> model.Guest:
    name = f'{flavor.name}-{number}'
    return model.Guest(
        names.uuid_of('wanted', name),
        name,
        flavor,
        project_id=project or model.Guest.project_id,
        vm_state='building',
        zone=zone,
    )


def default_zone(cloud: index.Index) -> str | None:
    """Where a boot goes that names no zone; None for anywhere."""
    return cloud.option('DEFAULT', 'default_schedule_zone', '', str) or None


def hosts(cloud: index.Index, wanted: model.Guest) -> dict[str, None]:
    """The UUIDs of those in its zone, in order."""
    return {
        host.uuid: None
        for host in cloud.hosts
        if wanted.zone in (None, cloud.zone_of(host.name))
    }
