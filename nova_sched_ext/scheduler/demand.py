"""What a request asks for, read from nova's objects."""

from typing import Any

from nova import exception
from nova import objects
from nova.virt import hardware

from nova_sched_ext import model
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.request_state import RequestState

_DEVICE_PROFILE_PREFIX = 'device_profile_'


def of_topology(topology: Any) -> model.CPUDemand:
    """The demand of an InstanceNUMATopology, which may be None."""
    if not topology:
        return model.CPUDemand()
    return model.CPUDemand(
        pinned_vcpus=sum(
            len(field(cell, 'pcpuset') or ()) for cell in topology.cells
        ),
        thread_policy=field(topology.cells[0], 'cpu_thread_policy'),
        emulator_isolated=topology.emulator_threads_isolated,
    )


def of_flavor(flavor: Any, image: Any) -> model.CPUDemand:
    return of_topology(hardware.numa_get_constraints(flavor, image))


def cpus(request: RequestState) -> model.CPUDemand:
    """The CPUs that the flavor and the image ask for, as nova reads them."""
    try:
        return of_flavor(request.spec.flavor, image_of(request.spec))
    except exception.NovaException:
        # An old guest's flavor may break rules that nova added later.
        return of_topology(field(request.spec, 'numa_topology'))


def thread_policy(request: RequestState) -> str | None:
    """The flavor's or the image's. Nova treats a boot volume as the image."""
    policy: str | None = hardware.get_cpu_thread_policy_constraint(
        request.spec.flavor, image_of(request.spec)
    )
    return policy


def image_of(spec: Any) -> Any:
    """Nova's ImageMeta, or one that asks for nothing if the spec has none."""
    is_blank = field(spec, 'image', 'properties') is None
    return blank_image() if is_blank else spec.image


def blank_image() -> Any:
    return objects.ImageMeta(properties=objects.ImageMetaProps())


class DeviceOwners:
    """Which service will attach the devices of each request group."""

    def __init__(self, request: RequestState) -> None:
        aliases = {
            field(wanted, 'request_id')
            for wanted in field(request.spec, 'pci_requests', 'requests') or ()
            if field(wanted, 'alias_name')
        }
        self._not_from_flavor: dict[str, model.Owner | None] = {}
        for group in field(request.spec, 'requested_resources') or ():
            name, owner = group.requester_id or '', None
            if name.startswith(_DEVICE_PROFILE_PREFIX):
                owner = model.Owner.CYBORG
            elif name.rpartition('-')[0] in aliases:
                owner = model.Owner.NOVA
            if name:
                self._not_from_flavor[name] = owner
        self.has_profile = model.Owner.CYBORG in self._not_from_flavor.values()

    def of(self, suffix: str) -> model.Owner | None:
        """The owner for a request group, or None if it is a Neutron port's."""
        return self._not_from_flavor.get(suffix, model.Owner.NOVA)
