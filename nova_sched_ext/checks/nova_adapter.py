"""The checks' only door to nova, which is imported on first use."""

from collections.abc import Mapping
import functools
import re
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.model import CPUDemand


class InvalidFlavor(Exception):
    """Nova would refuse to boot it."""


@functools.cache
def _load_nova() -> None:
    try:
        from nova import objects
    except ImportError as error:
        raise errors.Error(
            f'judging flavors needs nova ({error}); install '
            'nova-sched-ext[simulate]'
        ) from None
    objects.register_all()


def _flavor(flavor: model.Flavor) -> Any:
    _load_nova()
    from nova import objects

    return objects.Flavor(
        name=flavor.name,
        vcpus=flavor.vcpus,
        memory_mb=flavor.memory_mb,
        root_gb=flavor.root_gb,
        ephemeral_gb=flavor.ephemeral_gb,
        swap=flavor.swap_mb,
        extra_specs=dict(flavor.extra_specs),
    )


def _numa_topology(flavor: model.Flavor) -> Any:
    """What nova makes of a flavor, with an image that asks for nothing."""
    novas = _flavor(flavor)
    from nova import exception
    from nova import objects
    from nova.virt import hardware

    try:
        return hardware.numa_get_constraints(
            novas, objects.ImageMeta(properties=objects.ImageMetaProps())
        )
    except (exception.NovaException, ValueError) as error:
        raise InvalidFlavor(' '.join(str(error).split())) from error


def has_numa_topology(flavor: model.Flavor) -> bool:
    return _numa_topology(flavor) is not None


def cpu_demand(flavor: model.Flavor) -> CPUDemand:
    topology = _numa_topology(flavor)
    from nova_sched_ext.scheduler import demand

    return demand.of_topology(topology)


def resources(guest: model.Guest) -> dict[str, int]:
    """What a guest's flavor asks of Placement, with its CPUs as VCPU."""
    flavor = _flavor(guest.flavor)
    from nova import objects
    from nova.scheduler import utils

    request = utils.ResourceRequest.from_request_spec(
        objects.RequestSpec(flavor=flavor, is_bfv=guest.volume_backed),
        enable_pinning_translate=False,
    )
    return dict(request.merged_resources())


@functools.cache
def option_names() -> Mapping[str, Mapping[str, str]]:
    """By section, each name that the installed nova reads.

    A deprecated name maps to the present one. Without nova there are none.
    """
    try:
        from nova.conf import opts
    except ImportError:
        return {}
    names: dict[str, dict[str, str]] = {}
    for group, options in opts.list_opts():
        section = getattr(group, 'name', group)
        for option in options:
            names.setdefault(section, {})[option.dest] = option.dest
            for old in option.deprecated_opts:
                name = (old.name or option.dest).replace('-', '_')
                in_section = names.setdefault(old.group or section, {})
                in_section.setdefault(name, option.dest)
    return names


@functools.cache
def _known_keys() -> re.Pattern[str]:
    _load_nova()
    from nova.api.validation.extra_specs import hw
    from nova.api.validation.extra_specs import resources
    from nova.api.validation.extra_specs import traits

    # Python allows a group's name once in a pattern.
    return re.compile(
        '|'.join(
            re.sub(r'\(\?P<\w+>', '(?:', validator.name_regex)
            for module in (hw, resources, traits)
            for validator in module.register()
        )
    )


def knows_extra_spec(key: str) -> bool:
    """Whether nova defines this ``hw:``, ``resources:`` or ``trait:`` key."""
    return bool(_known_keys().fullmatch(key))
