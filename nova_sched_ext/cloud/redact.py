"""Keeps passwords, tokens and URLs out of what is read from a cloud."""

from collections.abc import Iterable, Mapping
import re

from oslo_utils import strutils

from nova_sched_ext import errors

REMOVED = '<removed>'

_URL = re.compile(r'[A-Za-z][A-Za-z0-9+.-]{0,31}://\S*')
# This matches user:password@host, as in a URL whose scheme is mistyped.
_LOGIN = re.compile(r'[^\s:]+:\S+@\S+')
_SECRET_KEY = re.compile(
    r'pass(word|wd|phrase)|secret|token|credential|(api|private|access)_?key',
    re.IGNORECASE,
)
# Nova defines these keys, and hw:tpm_secret_security is a policy.
_NOVA_KEY = re.compile(r'hw[:_]|(trait|resources)[\w-]*:')
# Image properties that bear on no placement, and may hold secrets.
_PRIVATE_PROPERTY = re.compile(
    'block_device_mapping|command_line|mappings|secret_uuid|signature'
)
_LONGEST_CAUSE = 200


def text(value: str) -> str:
    return _URL.sub(REMOVED, value) if '://' in value else value


def value_of(key: str, value: str) -> str:
    if _SECRET_KEY.search(key) and not _NOVA_KEY.match(key):
        return REMOVED
    return text(value)


def pairs(mapping: Mapping[str, object]) -> dict[str, str]:
    """Free-form metadata, without its secrets and URLs."""
    return {
        text(key): value_of(key, '' if value is None else str(value))
        for key, value in sorted(mapping.items())
    }


def hints(
    mapping: Mapping[str, Iterable[object] | None] | None,
) -> dict[str, tuple[str, ...]]:
    return {
        text(key): tuple(value_of(key, str(value)) for value in values or ())
        for key, values in (mapping or {}).items()
    }


def image_properties(mapping: Mapping[str, object]) -> dict[str, str]:
    return pairs(
        {k: v for k, v in mapping.items() if not _PRIVATE_PROPERTY.search(k)}
    )


def message(value: str) -> str:
    """An error's text, without the passwords and URLs that it may quote."""
    return _LOGIN.sub(REMOVED, text(strutils.mask_password(value, REMOVED)))


def cause(error: BaseException) -> str:
    """One line about an error."""
    if isinstance(error, errors.Error):
        return text(str(error))
    # oslo.db and SQLAlchemy wrap the driver's error, and add the SQL.
    error = getattr(error, 'inner_exception', None) or error
    error = getattr(error, 'orig', None) or error
    line = message(str(error).strip().partition('\n')[0])
    return f'{type(error).__name__}: {line}'[:_LONGEST_CAUSE]
