"""The checks' only door to nova, which is imported on first use."""

import functools
import re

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


def cpu_demand(flavor: model.Flavor) -> CPUDemand:
    """What nova makes of a flavor, with an image that asks for nothing."""
    _load_nova()
    from nova import exception
    from nova import objects
    from nova.virt import hardware

    from nova_sched_ext.scheduler import demand

    try:
        topology = hardware.numa_get_constraints(
            objects.Flavor(
                name=flavor.name,
                vcpus=flavor.vcpus,
                memory_mb=flavor.memory_mb,
                extra_specs=dict(flavor.extra_specs),
            ),
            objects.ImageMeta(properties=objects.ImageMetaProps()),
        )
    except (exception.NovaException, ValueError) as error:
        raise InvalidFlavor(' '.join(str(error).split())) from error
    return demand.of_topology(topology)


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
