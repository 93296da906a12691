"""A guest that does not exist yet, and the hosts that are asked about it."""

import shlex

from oslo_utils import uuidutils

from nova_sched_ext import errors
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import names


def guest(
    flavor: model.Flavor,
    zone: str | None = None,
    project: str | None = None,
    number: int = 1,
    volume_backed: bool = False,
) -> model.Guest:
    name = f'{flavor.name}-{number}'
    return model.Guest(
        names.uuid_of('wanted', name),
        name,
        flavor,
        project_id=project or 'project',
        vm_state='building',
        zone=zone,
        volume_backed=volume_backed,
    )


def check_project(cloud: model.Cloud, project: str | None) -> None:
    """Refuse a project's name. Nova knows only IDs, so none would match it."""
    if project is None or uuidutils.is_uuid_like(project):
        return
    # Keystone allows other IDs too, and a file written by hand has any.
    known = {guest.project_id for guest in cloud.guests}.union(
        word.strip()
        for aggregate in cloud.aggregates
        for key, value in aggregate.metadata.items()
        if key.startswith('filter_tenant_id')
        for word in value.split(',')
    )
    if project not in known:
        command = (
            f'openstack project show -f value -c id {shlex.quote(project)}'
        )
        raise errors.Error(
            f'--project takes an ID, and no guest or aggregate has the '
            f'project {project!r}. To get the ID for a name, run: {command}'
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
