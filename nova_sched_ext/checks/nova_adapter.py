"""The installed nova's options. check-config also works without nova."""

from collections.abc import Mapping
import functools
from importlib import metadata
from typing import Any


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


def is_before(release: int) -> bool:
    """Whether the installed nova is older. False if there is none."""
    try:
        return int(metadata.version('nova').partition('.')[0]) < release
    except (metadata.PackageNotFoundError, ValueError):
        return False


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
