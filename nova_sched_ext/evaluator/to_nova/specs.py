"""Request specs, built as nova's API builds them."""

from collections.abc import Mapping, Sequence
from typing import Any

from nova import context as nova_context
from nova import exception
from nova import objects
from nova.pci import request as pci_request
from nova.scheduler import utils as scheduler_utils
from nova.virt import hardware

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator.to_nova import convert

ANY_GUEST = '00000000-0000-4000-8000-000000000000'
PROFILE_PREFIX = 'device_profile_'

DeviceProfiles = Mapping[str, Sequence[Mapping[str, str]]]


def build(guest: model.Guest, profiles: DeviceProfiles) -> Any:
    """Raises Invalid for what the API would reject."""
    flavor = convert.flavor(guest.flavor)
    groups = _profile_groups(guest.flavor, profiles)
    try:
        image = convert.image(guest.image_properties)
    except ValueError as error:
        raise location.Invalid(
            f'nova rejects an image property: {error}', ('image_properties',)
        ) from None
    try:
        spec = _from_components(
            guest,
            flavor,
            image,
            hardware.numa_get_constraints(flavor, image),
            pci_request.get_pci_requests_from_flavor(
                flavor,
                affinity_policy=hardware.get_pci_numa_policy_constraint(
                    flavor, image
                ),
            ),
        )
        spec.requested_resources.extend(groups)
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
    image, topology = convert.image({}), None
    try:
        image = convert.image(guest.image_properties)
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
