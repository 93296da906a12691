"""What nova makes of a flavor alone, without a host."""

from collections.abc import Iterator, Mapping
import contextlib
import functools
import re
from typing import Any

from nova import exception
from nova import objects
from nova.scheduler import utils as scheduler_utils
from nova.virt import hardware

from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.to_nova import convert
from nova_sched_ext.model import CPUDemand
from nova_sched_ext.policy import numa_fit
from nova_sched_ext.scheduler import demand
from nova_sched_ext.scheduler import numa

objects.register_all()


class Invalid(Exception):
    """Nova would refuse to boot the flavor."""


@contextlib.contextmanager
def _judging() -> Iterator[None]:
    try:
        yield
    except (exception.NovaException, ValueError) as error:
        raise Invalid(' '.join(str(error).split())) from error


def least_image(flavor: model.Flavor) -> dict[str, str]:
    """The properties without which no image could boot with this flavor."""
    if 'hw:mem_encryption' in flavor.extra_specs:
        return {'hw_firmware_type': 'uefi', 'hw_machine_type': 'q35'}
    return {}


def numa_topology(
    flavor: model.Flavor, image: Mapping[str, str] | None = None
) -> Any:
    """None if a guest of this flavor, and image, has no NUMA topology."""
    with _judging():
        meta = convert.image({**least_image(flavor), **(image or {})})
        return hardware.numa_get_constraints(convert.flavor(flavor), meta)


def cpu_demand(flavor: model.Flavor) -> CPUDemand:
    return demand.of_topology(numa_topology(flavor))


def numa_nodes(flavor: model.Flavor) -> tuple[numa_fit.GuestCell, ...]:
    topology = numa_topology(flavor)
    return numa.guest_cells(topology) if topology else ()


def check_hardware(flavor: model.Flavor) -> None:
    """Raise Invalid for what the API or the driver would refuse."""
    with _judging():
        novas, image = convert.flavor(flavor), convert.image({})
        hardware.get_number_of_serial_ports(novas, image)
        hardware.get_vif_multiqueue_constraint(novas, image)
        # Nova tries every CPU topology, which is slow for a large flavor.
        if any(key.startswith('hw:cpu_max') for key in flavor.extra_specs):
            hardware.get_best_cpu_topology(novas, image)
        else:
            hardware.get_cpu_topology_constraints(novas, image)


def image_fields(properties: Mapping[str, str]) -> set[str]:
    """The image properties that nova reads, by their present names."""
    with _judging():
        return set(convert.image(properties).properties.obj_what_changed())


def is_image_field(name: str) -> bool:
    return name in objects.ImageMetaProps.fields


def resources(guest: model.Guest) -> dict[str, int]:
    """What a guest's flavor asks of Placement, with its CPUs as VCPU."""
    spec = objects.RequestSpec(
        flavor=convert.flavor(guest.flavor),
        image=convert.image(least_image(guest.flavor)),
        is_bfv=guest.volume_backed,
    )
    request = scheduler_utils.ResourceRequest.from_request_spec(
        spec, enable_pinning_translate=False
    )
    return dict(request.merged_resources())


def extra_specs() -> Mapping[str, Any]:
    """The validators of nova's API, by the extra spec that each checks."""
    # Importing this loads every package's validators, and few commands need
    # them.
    from nova.api.validation.extra_specs import validators

    return dict(validators.VALIDATORS)


@functools.cache
def known_extra_specs() -> re.Pattern[str]:
    either = '|'.join(spec.name_regex for spec in extra_specs().values())
    # Python allows each group's name only once in a pattern.
    return re.compile(re.sub(r'\(\?P<\w+>', '(?:', either))
