"""Request specs, built as nova's API builds them."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from nova import context as nova_context
from nova import exception
from nova import objects
from nova.pci import request as pci_request
from nova.scheduler import utils as scheduler_utils
from nova.virt import hardware
import os_traits
from oslo_utils import uuidutils

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import ports
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator.to_nova import convert

ANY_GUEST = '00000000-0000-4000-8000-000000000000'
PROFILE_PREFIX = 'device_profile_'
PORT_PREFIX = 'port_'
_REMOTE_MANAGED = 'remote-managed'

DeviceProfiles = Mapping[str, Sequence[Mapping[str, str]]]


def build(guest: model.Guest, profiles: DeviceProfiles) -> Any:
    """Raises Invalid for what the API would reject."""
    flavor = convert.flavor(guest.flavor)
    groups = _profile_groups(guest.flavor, profiles)
    try:
        image = convert.image_of(guest, guest.image_properties)
    except ValueError as error:
        raise location.Invalid(
            f'nova rejects an image property: {error}', ('image_properties',)
        ) from None
    try:
        topology = hardware.numa_get_constraints(flavor, image)
        policy = hardware.get_pci_numa_policy_constraint(flavor, image)
        devices = pci_request.get_pci_requests_from_flavor(
            flavor, affinity_policy=policy
        )
        devices.requests.extend(
            _device_request(port, policy) for port in ports.with_devices(guest)
        )
        spec = _from_components(guest, flavor, image, topology, devices)
        spec.requested_resources.extend(groups)
        _add_ports(spec, guest)
        # This reads the extra specs that the lines above do not.
        scheduler_utils.ResourceRequest.from_request_spec(spec)
    except (exception.NovaException, ValueError) as error:
        raise location.Invalid(
            f'nova rejects the flavor {location.quote(flavor.name)}: {error}',
            ('flavor',),
        ) from None
    return spec


def stored(guest: model.Guest) -> Any:
    """An existing guest's request spec, even if nova would now reject it."""
    flavor = convert.flavor(guest.flavor)
    image, topology = convert.image_of(guest, {}), None
    try:
        image = convert.image_of(guest, guest.image_properties)
        topology = hardware.numa_get_constraints(flavor, image)
    except (exception.NovaException, ValueError):
        pass
    no_devices = objects.InstancePCIRequests(requests=[])
    return _from_components(guest, flavor, image, topology, no_devices)


def _from_components(
    guest: model.Guest, flavor: Any, image: Any, topology: Any, devices: Any
) -> Any:
    hints = {key: list(values) for key, values in guest.hints.items()}
    spec = objects.RequestSpec.from_components(
        nova_context.get_admin_context(),
        guest.uuid,
        image,
        flavor,
        topology,
        devices,
        {'scheduler_hints': hints},
        None,
        guest.zone,
        project_id=guest.project_id,
        user_id=guest.user_id,
    )
    spec.is_bfv = guest.volume_backed
    return spec


def _device_request(port: model.Port, numa_policy: str | None) -> Any:
    """:param numa_policy: the flavor's or the image's."""
    wanted = {pci_request.PCI_NET_TAG: port.physnet}
    if port.vnic_type == _REMOTE_MANAGED:
        wanted[pci_request.PCI_REMOTE_MANAGED_TAG] = 'True'
    if kind := pci_request.DEVICE_TYPE_FOR_VNIC_TYPE.get(port.vnic_type):
        wanted[pci_request.PCI_DEVICE_TYPE_TAG] = kind
    if port.trusted is not None:
        wanted[pci_request.PCI_TRUSTED_TAG] = str(port.trusted)
    return objects.InstancePCIRequest(
        count=1,
        spec=[wanted],
        alias_name=None,
        request_id=uuidutils.generate_uuid(),
        numa_policy=port.numa_policy or numa_policy,
    )


def _add_ports(spec: Any, guest: model.Guest) -> None:
    """What the conductor and the request filters would get from Neutron."""
    if guest.ports:
        spec.network_metadata = objects.NetworkMetadata(
            physnets={port.physnet for port in guest.ports if port.physnet},
            # For a move, nova asks for the tunnels whatever the ports are.
            tunneled=True,
        )
        if any(port.vnic_type == _REMOTE_MANAGED for port in guest.ports):
            spec.root_required.add(os_traits.COMPUTE_REMOTE_MANAGED_PORTS)
    subtrees = collections.defaultdict(list)
    for number, asked in enumerate(guest.port_requests):
        suffix = f'{PORT_PREFIX}{number}'
        subtrees[asked.subtree].append(suffix)
        spec.requested_resources.append(
            objects.RequestGroup.from_port_request(
                None,
                suffix,
                {'resources': dict(asked.resources), 'required': asked.traits},
            )
        )
    spec.same_subtree.extend(s for s in subtrees.values() if len(s) > 1)


def _profile_groups(
    flavor: model.Flavor, profiles: DeviceProfiles
) -> list[Any]:
    name = flavor.extra_specs.get(scenario.DEVICE_PROFILE)
    if not name:
        return []
    if name not in profiles:
        raise location.Invalid(
            f'the flavor {location.quote(flavor.name)} needs the device '
            f'profile {location.quote(name)}, which is not among '
            f'device_profiles{location.suggest(name, profiles)}',
            ('flavor',),
        )
    groups = []
    for number, asked in enumerate(profiles[name]):
        group = objects.RequestGroup(requester_id=f'{PROFILE_PREFIX}{number}')
        for key, value in asked.items():
            kind, _, subject = key.partition(':')
            if kind == 'resources':
                group.add_resource(subject, value)
            elif kind == 'trait':
                group.add_trait(subject, value)
        if not group.resources:
            raise location.Invalid(
                f'each group of the device profile {location.quote(name)} '
                f'needs a key such as "resources:VGPU" with a whole number',
                ('flavor',),
            )
        groups.append(group)
    return groups
