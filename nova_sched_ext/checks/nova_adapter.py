"""All that the checks ask of nova, which is imported on first use."""

from collections.abc import Iterator, Mapping
import contextlib
import functools
import re
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import model
from nova_sched_ext.model import CPUDemand
from nova_sched_ext.policy import numa_fit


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
    from nova_sched_ext.evaluator.to_nova import convert

    return convert.flavor(flavor)


@contextlib.contextmanager
def _judging() -> Iterator[None]:
    _load_nova()
    from nova import exception

    try:
        yield
    except (exception.NovaException, ValueError) as error:
        raise InvalidFlavor(' '.join(str(error).split())) from error


def least_image(flavor: model.Flavor) -> dict[str, str]:
    """The properties without which no image could boot with this flavor."""
    if 'hw:mem_encryption' in flavor.extra_specs:
        return {'hw_firmware_type': 'uefi', 'hw_machine_type': 'q35'}
    return {}


def _image(properties: Mapping[str, str]) -> Any:
    from nova_sched_ext.evaluator.to_nova import convert

    return convert.image(properties)


def _numa_topology(
    flavor: model.Flavor, image: Mapping[str, str] | None = None
) -> Any:
    """What nova makes of a flavor. By default the image asks the least."""
    with _judging():
        from nova.virt import hardware

        meta = _image({**least_image(flavor), **(image or {})})
        return hardware.numa_get_constraints(_flavor(flavor), meta)


def has_numa_topology(
    flavor: model.Flavor, image: Mapping[str, str] | None = None
) -> bool:
    return _numa_topology(flavor, image) is not None


def check_hardware(flavor: model.Flavor) -> None:
    """Raise InvalidFlavor for what the API or the driver would refuse."""
    with _judging():
        from nova.virt import hardware

        novas, image = _flavor(flavor), _image({})
        hardware.get_number_of_serial_ports(novas, image)
        hardware.get_vif_multiqueue_constraint(novas, image)
        # It tries every topology, which is slow for a large flavor.
        if any(key.startswith('hw:cpu_max') for key in flavor.extra_specs):
            hardware.get_best_cpu_topology(novas, image)
        else:
            hardware.get_cpu_topology_constraints(novas, image)


def image_fields(properties: Mapping[str, str]) -> set[str]:
    """The properties that nova reads, by their present names."""
    with _judging():
        return set(_image(properties).properties.obj_what_changed())


def is_image_field(name: str) -> bool:
    _load_nova()
    from nova import objects

    return name in objects.ImageMetaProps.fields


def cpu_demand(flavor: model.Flavor) -> CPUDemand:
    topology = _numa_topology(flavor)
    from nova_sched_ext.scheduler import demand

    return demand.of_topology(topology)


def guest_cells(flavor: model.Flavor) -> tuple[numa_fit.GuestCell, ...]:
    topology = _numa_topology(flavor)
    from nova_sched_ext.scheduler import numa

    return numa.guest_cells(topology) if topology else ()


def flavor_filters(path: str) -> list[type]:
    """Those at a path of ``available_filters`` that judge flavors."""
    _load_nova()
    from nova_sched_ext.evaluator.to_nova import loading

    return loading.flavor_filters(path)


def resources(guest: model.Guest) -> dict[str, int]:
    """What a guest's flavor asks of Placement, with its CPUs as VCPU."""
    flavor, image = _flavor(guest.flavor), _image(least_image(guest.flavor))
    from nova import objects
    from nova.scheduler import utils

    request = utils.ResourceRequest.from_request_spec(
        objects.RequestSpec(
            flavor=flavor, image=image, is_bfv=guest.volume_backed
        ),
        enable_pinning_translate=False,
    )
    return dict(request.merged_resources())


@functools.cache
def options() -> Mapping[tuple[str, str], Any]:
    """The installed nova's, by section and name; none without nova."""
    try:
        from nova.conf import opts
    except ImportError:
        return {}
    return {
        (getattr(group, 'name', group), option.dest): option
        for group, listed in opts.list_opts()
        for option in listed
    }


@functools.cache
def option_names() -> Mapping[str, Mapping[str, str]]:
    """By section, each name that the installed nova reads.

    A deprecated name maps to the present one.
    """
    names: dict[str, dict[str, str]] = {}
    for (section, _), option in options().items():
        names.setdefault(section, {})[option.dest] = option.dest
        for old in option.deprecated_opts:
            name = (old.name or option.dest).replace('-', '_')
            in_section = names.setdefault(old.group or section, {})
            in_section.setdefault(name, option.dest)
    return names


def pci_alias_remedy(alias: Mapping[str, object]) -> str | None:
    """What nova's schema wants changed. It quotes nothing of the alias."""
    try:
        import jsonschema
        from nova.pci import request
    except ImportError:
        return None
    schema = request._ALIAS_SCHEMA
    try:
        jsonschema.validate(alias, schema)
    except jsonschema.ValidationError as error:
        if error.path:
            return (
                f"Correct its {error.path[0]}. Nova's schema has "
                f'{error.validator}: {error.validator_value}.'
            )
        keys = ', '.join(schema['properties'])
        return f'It needs a name, and may have only {keys}.'
    return None


@functools.cache
def extra_specs() -> Mapping[str, str]:
    """The keys that nova's API validates, each with its pattern."""
    _load_nova()
    from nova.api.validation.extra_specs import validators

    known = validators.VALIDATORS
    return {name: spec.name_regex for name, spec in known.items()}


@functools.cache
def _known_keys() -> re.Pattern[str]:
    # Python allows a group's name once in a pattern.
    return re.compile(
        re.sub(r'\(\?P<\w+>', '(?:', '|'.join(extra_specs().values()))
    )


def knows_extra_spec(key: str) -> bool:
    return bool(_known_keys().fullmatch(key))
