"""The values that nova ends up with when it merges the files in order."""

from collections.abc import Callable, Iterable, Iterator
import math
import re
import string
from typing import Any, NamedTuple

from oslo_config import types

from nova_sched_ext import conf
from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import findings
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import reader
from nova_sched_ext.cloud.model import ConfigProblem

COMMENT = re.compile(r'#|(^|\s);')
MOVE_COMMENT = (
    'Put the comment on a line of its own: oslo.config takes it as part of '
    'the value.'
)


class Value(NamedTuple):
    setting: reader.Setting
    parsed: Any


class _Template(string.Template):
    """``$name`` and ``${section.name}``, as in oslo.config."""

    idpattern = r'[_a-z][._a-z0-9]*'


class _Unresolved(Exception):
    pass


class Merged:
    """The usable value of each known option, and findings for the rest."""

    def __init__(self, settings: Iterable[reader.Setting]) -> None:
        self._settings: dict[options.Key, list[reader.Setting]] = {}
        for setting in settings:
            lines = self._settings.setdefault(setting.key, [])
            if setting.key not in options.REPEATABLE:
                lines.clear()
            lines.append(setting)
        for old, new in options.DEPRECATED.items():
            if old in self._settings:
                self._settings.setdefault(new, self._settings[old])

        self.problems: list[ConfigProblem] = []
        self._values: dict[options.Key, list[Value]] = {}
        for key, lines in self._settings.items():
            if key in options.PARSED:
                self._values[key] = list(filter(None, map(self._parse, lines)))
            elif option := nova_adapter.options().get(key):
                self.problems += refused(lines[-1], option.type)

    def all(self, key: options.Key) -> list[Value]:
        return self._values.get(key, [])

    def get(self, key: options.Key) -> Value | None:
        values = self.all(key)
        return values[-1] if values else None

    def __getitem__(self, key: options.Key) -> Any:
        """The value of an option of COMPUTE_DEFAULTS, set or not."""
        value = self.get(key)
        return value.parsed if value else options.COMPUTE_DEFAULTS[key]

    def line(self, key: options.Key) -> reader.Setting | None:
        """The line that sets any option, known or not."""
        lines = self._settings.get(key)
        return lines[-1] if lines else None

    def refusal(
        self, key: options.Key, code: str, cause: str, remedy: str
    ) -> ConfigProblem:
        """``Setting.refusal``, on the line that sets this option."""
        return self._settings[key][-1].refusal(code, cause, remedy)

    def section(self, name: str) -> list[Value]:
        return [
            value
            for (section, _), values in self._values.items()
            if section == name
            for value in values
        ]

    def lines(self) -> list[reader.Setting]:
        """Every setting that is not overridden, known or not."""
        return [line for lines in self._settings.values() for line in lines]

    def is_usable(self, key: options.Key) -> bool:
        """False if the option is set to something that could not be read."""
        return len(self.all(key)) == len(self._settings.get(key, []))

    def _parse(self, setting: reader.Setting) -> Value | None:
        key = options.DEPRECATED.get(setting.key, setting.key)
        label = f'[{key[0]}] {key[1]}'
        try:
            text = self._expand(setting, ())
            parsed = options.PARSED[key](text)
        except _Unresolved:
            problem = setting.finding(
                findings.UNRESOLVED_REFERENCE,
                findings.WARNING,
                f'{label} has a $reference that cannot be followed, so it was '
                'not checked. Nova fails unless that names another of its '
                'options: nova.conf has no variables.',
                'Write the value out.',
            )
        except ValueError:
            # The error's own text quotes the value.
            problem = _invalid(setting, label, options.PARSED[key])
        else:
            if not isinstance(parsed, float) or math.isfinite(parsed):
                self._check_comment(setting)
                return Value(setting, parsed)
            problem = _invalid(setting, label, options.PARSED[key])
        self.problems.append(problem)
        return None

    def _check_comment(self, setting: reader.Setting) -> None:
        # In any other option of ours a comment makes the value invalid.
        if setting.section == conf.GROUP and COMMENT.search(setting.value):
            self.problems.append(
                setting.finding(
                    findings.INLINE_COMMENT,
                    findings.WARNING,
                    f'{options.label(setting.name)} ends in a comment.',
                    MOVE_COMMENT,
                )
            )

    def _expand(
        self, setting: reader.Setting, inside: tuple[reader.Setting, ...]
    ) -> str:
        if setting in inside:
            raise _Unresolved

        def replace(match: re.Match[str]) -> str:
            name = match['named'] or match['braced']
            if not name:
                return '$'
            section, _, option = name.rpartition('.')
            for key in (section or setting.section, option), ('DEFAULT', name):
                # oslo.config has no variables: the name must be an option.
                if key in self._settings and key in options.PARSED:
                    target = self._settings[key][-1]
                    return self._expand(target, (*inside, setting))
            raise _Unresolved

        text = setting.value.replace('\\$', '$$')
        return _Template.pattern.sub(replace, text)


def refused(
    setting: reader.Setting, kind: Callable[[str], object]
) -> Iterator[ConfigProblem]:
    """For an option whose value matters here only if nova cannot parse it."""
    try:
        if '$' not in setting.value:
            kind(setting.value)
    except ValueError:
        yield _invalid(setting, f'[{setting.section}] {setting.name}', kind)


def _invalid(
    setting: reader.Setting, label: str, kind: object
) -> ConfigProblem:
    remedy = f'Set it to {_expected(kind)}.'
    if COMMENT.search(setting.value):
        remedy = MOVE_COMMENT
    elif '\n' in setting.value:
        remedy += ' The indented line below it is read as part of the value.'
    return setting.finding(
        findings.INVALID_VALUE,
        findings.FAILURE,
        f'The value of {label} is not valid.',
        remedy,
    )


def _expected(kind: object) -> str:
    if isinstance(kind, types.Boolean):
        return 'true or false'
    if isinstance(kind, types.Integer | types.Float):
        number = (
            'a whole number'
            if isinstance(kind, types.Integer)
            else 'a finite number, with a point for decimals'
        )
        bounds = (kind.min, 'more'), (kind.max, 'less')
        return number + ''.join(
            f', {bound} or {side}'
            for bound, side in bounds
            if bound is not None
        )
    if isinstance(kind, types.String) and kind.choices:
        choices = ' or '.join(filter(None, kind.choices))
        return f'{choices}, in lower case' if choices.islower() else choices
    if isinstance(kind, types.String) and kind.regex:
        return f'a name that matches {kind.regex.pattern}'
    if isinstance(kind, types.List) and isinstance(
        kind.item_type, types.Integer
    ):
        return 'whole numbers with commas between them'
    if isinstance(kind, types.Dict):
        return 'name:value pairs with commas between them'
    return "a value of the type in nova's configuration reference"
