"""The values that nova ends up with when it merges the files in order."""

from collections.abc import Callable, Sequence
import math
import re
import string
from typing import Any

from oslo_config import types

from nova_sched_ext import conf
from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config.setting import COMMENT
from nova_sched_ext.checks.config.setting import MOVE_COMMENT
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting
from nova_sched_ext.cloud.model import ConfigProblem


class _Template(string.Template):
    """``$name`` and ``${section.name}``, as in oslo.config."""

    idpattern = r'[_a-z][._a-z0-9]*'


class _Unresolved(Exception):
    pass


class Merged:
    """The usable value of each known option, and findings for the rest."""

    def __init__(self, files: Sequence[reader.File]) -> None:
        self._first_file = files[0].path
        #: The lines that are not overridden, of known and unknown options.
        self.lines: dict[options.Key, list[Setting]] = {}
        for setting in (each for file in files for each in file.settings):
            lines = self.lines.setdefault(setting.key, [])
            if setting.key not in options.REPEATABLE:
                lines.clear()
            lines.append(setting)
        for old, name in options.DEPRECATED.items():
            if old in self.lines:
                self.lines.setdefault(options.KEYS[name], self.lines[old])

        self.problems: list[ConfigProblem] = []
        #: By an option's name: the parsed value of each of its valid lines.
        self.values: dict[str, dict[Setting, Any]] = {}
        for key, lines in self.lines.items():
            if key == options.KEYS.get(key[1]):
                for setting in lines:
                    self.problems += self._parse(key[1], setting)
            elif option := nova_adapter.options().get(key):
                self.problems += refused(lines[-1], option.type)

    def __getitem__(self, name: str) -> Any:
        """The option's value. Only those of COMPUTE have a default."""
        given = self.values.get(name, {}).values()
        return next(reversed(given), options.ALL[name].default)

    def is_usable(self, *names: str) -> bool:
        """False if an option is set to something that could not be read."""
        return all(
            line in self.values.get(name, ())
            for name in names
            for line in self.lines.get(options.KEYS[name], ())
        )

    def line(self, section: str, name: str) -> Setting | None:
        """The last line that sets any option, known or not."""
        return next(reversed(self.lines.get((section, name), ())), None)

    def at(self, name: str) -> Setting:
        """The place for a finding: the option's line, or the first file."""
        return self.line(*options.KEYS[name]) or Setting(self._first_file)

    def _parse(self, name: str, setting: Setting) -> Findings:
        label, kind = options.label(name), options.ALL[name].type
        try:
            parsed = kind(self._expand(setting, ()))
            if isinstance(parsed, float) and not math.isfinite(parsed):
                raise ValueError
        except _Unresolved:
            yield setting.warning(
                'unresolved-reference',
                f'{label} has a $reference that cannot be followed, so it was '
                'not checked. Nova fails unless that names another of its '
                'options: nova.conf has no variables.',
                'Write the value out.',
            )
        except ValueError:
            # The error's own text quotes the value, which may be a secret.
            yield _invalid(setting, label, kind)
        else:
            self.values.setdefault(name, {})[setting] = parsed
            # A comment in one of nova's options is found by a later check.
            if setting.section == conf.GROUP and COMMENT.search(setting.value):
                message = f'{label} ends in a comment.'
                yield setting.warning('inline-comment', message, MOVE_COMMENT)

    def _expand(self, setting: Setting, inside: tuple[Setting, ...]) -> str:
        if setting in inside:
            raise _Unresolved

        def replace(match: re.Match[str]) -> str:
            name = match['named'] or match['braced']
            if not name:
                return '$'
            section, _, option = name.rpartition('.')
            for key in (section or setting.section, option), ('DEFAULT', name):
                # oslo.config has no variables: the name must be an option.
                if key in options.KEYS.values() and (
                    target := self.line(*key)
                ):
                    return self._expand(target, (*inside, setting))
            raise _Unresolved

        text = setting.value.replace('\\$', '$$')
        return _Template.pattern.sub(replace, text)


def refused(setting: Setting, kind: Callable[[str], object]) -> Findings:
    """For an option whose value matters here only if nova cannot parse it."""
    try:
        if '$' not in setting.value:
            kind(setting.value)
    except ValueError:
        yield _invalid(setting, f'[{setting.section}] {setting.name}', kind)


def _invalid(setting: Setting, label: str, kind: object) -> ConfigProblem:
    remedy = f'Set it to {_expected(kind)}.'
    if '\n' in setting.value:
        remedy += ' The indented line below it is read as part of the value.'
    message = f'The value of {label} is not valid.'
    return setting.failure('invalid-value', message, setting.cure(remedy))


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
