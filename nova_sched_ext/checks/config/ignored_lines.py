"""Lines that nova ignores without a word."""

from collections.abc import Collection
import difflib
import re

from nova_sched_ext import conf
from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import options
from nova_sched_ext.checks.config import reader
from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting
from nova_sched_ext.cloud.model import ConfigProblem

_SCHEDULING_SECTIONS = ('scheduler', 'filter_scheduler', conf.GROUP)
_OURS = [option.dest for option in conf.OPTIONS]
_LIBRARY_SECTIONS = ('api_database', 'cache', 'database')
#: Only nova has options in these, so even a loose likeness suggests a typo.
_DEVICE_SECTIONS = ('devices', 'pci')
_OWN_SECTIONS = (
    *_SCHEDULING_SECTIONS,
    *_DEVICE_SECTIONS,
    'compute',
    'workarounds',
)
_CAPACITY = re.compile(r'reserved_\w+|[a-z]+_allocation_ratio')
_NEAR_MISS = 0.9
_STATEMENT = re.compile(r'(?P<name>\w+)\s*[=:]|\[(?P<section>\w+)\]$')


def check(file: reader.File) -> Findings:
    last = {setting.key: setting for setting in file.settings}
    for setting in file.settings:
        yield from _swallowed_lines(setting)
        option = options.SCHEDULING.get(setting.name)
        if not option or option.section != setting.section:
            yield from _ignored(setting)
        elif (
            setting.key not in options.REPEATABLE
            and setting.value != last[setting.key].value
        ):
            yield setting.warning(
                'repeated-option',
                f'{options.label(setting.name)} is set again on line '
                f'{last[setting.key].line}, so this line is ignored.',
                'Keep one line, with the whole value.',
            )


def nearest(word: str, known: Collection[str], cutoff: float) -> str | None:
    """The known name that a word most resembles, letter case aside."""
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, 1, cutoff)
    return by_lower[close[0]] if close else None


def _swallowed_lines(
    setting: Setting,
) -> Findings:
    for below, line in enumerate(setting.value.split('\n')[1:], 1):
        match = _STATEMENT.match(line)
        if match and (match['section'] or match['name'] in options.SCHEDULING):
            yield setting.below(below).warning(
                'indented-line',
                f'{match["name"] or "The section header"} is indented, so '
                f'nova reads it as more of the value on line {setting.line}.',
                'Remove the spaces at the start of the line.',
            )


def _ignored(setting: Setting) -> Findings:
    # A line that broke off a password parses as an option's name. So messages
    # quote only known names, and names very like them.
    name = setting.name.lower()
    if name in options.RENAMED:
        yield setting.warning(
            'removed-option',
            f'Nova no longer reads {name}.',
            f'Set {options.label(options.RENAMED[name])}.',
        )
    elif name != setting.name:
        known = _is_meant(name, setting.section)
        yield setting.warning(
            'option-in-upper-case',
            f'Nova ignores {setting.name if known else "this option"}, '
            'because its name has upper-case letters.',
            f'Write it in lower case, as {options.label(name)}.'
            if known
            else 'Write the name in lower case.',
        )
    elif _is_meant(name, setting.section):
        yield _misplaced(setting, options.ALL[name].section)
    elif _is_read(setting):
        return
    elif home := _home_in_nova(setting):
        yield _misplaced(setting, home)
    elif meant := _misspelt(setting):
        yield setting.warning(
            'unknown-option',
            f'There is no option {name!a}, so nova ignores the line.',
            f'Did you mean {meant}?',
        )
    elif setting.section == conf.GROUP:
        yield _none_of(setting, conf.GROUP, _OURS)
    elif setting.section.startswith('mdev_'):
        yield _none_of(setting, 'mdev_<type>', options.MDEV_OPTIONS)


def _none_of(
    setting: Setting, section: str, known: Collection[str]
) -> ConfigProblem:
    return setting.warning(
        'unknown-option',
        f'[{section}] has no such option, so the line is ignored.',
        f'Use one of {", ".join(known)}.',
    )


def _is_meant(name: str, section: str) -> bool:
    """Whether a name in this section is meant as an option that we know."""
    if name not in options.COMMON_NAMES:
        return name in options.SCHEDULING
    return section.upper() == 'DEFAULT' or bool(
        nearest(section, _SCHEDULING_SECTIONS, 0.8)
    )


def _is_read(setting: Setting) -> bool:
    # The mdev module judges the options of the [mdev_<type>] sections.
    return (
        setting.key in options.DEPRECATED
        or setting.name in options.MDEV_OPTIONS
        or setting.name in nova_adapter.option_names().get(setting.section, ())
    )


def _home_in_nova(setting: Setting) -> str | None:
    """The one section in which the installed nova reads this name."""
    sections = nova_adapter.option_names()
    homes = [
        section
        for section, names in sections.items()
        if names.get(setting.name) == setting.name
    ]
    if setting.section not in sections:
        return nearest(setting.section, list(filter(_is_novas, homes)), 0.85)
    # The line may be right after all: a library may have an option of that
    # name, above all if it is a single word. And if both sections configure
    # a client (they have a cafile), the line is not meant for the other one.
    if (
        len(homes) == 1
        and '_' in setting.name
        and _is_novas(setting.section)
        and _is_novas(homes[0])
        and not all('cafile' in sections[s] for s in (setting.section, *homes))
    ):
        return homes[0]
    return None


def _is_novas(section: str) -> bool:
    """Whether nova lists every option of a section, or nearly so."""
    names = nova_adapter.option_names().get(section, {})
    return section not in _LIBRARY_SECTIONS and any(
        old == new for old, new in names.items()
    )


def _misplaced(setting: Setting, home: str) -> ConfigProblem:
    section = setting.section
    remedy = f'Move it to [{home}].'
    if section.upper() == home:
        remedy = 'Write the header as [DEFAULT], in upper case.'
    elif nearest(section, [home], 0.8):
        remedy = f'Write the header exactly as [{home}].'
    where = f'in [{section}]' if re.fullmatch(r'[\w .-]+', section) else 'here'
    return setting.warning(
        'option-in-wrong-section',
        f'Nova reads {setting.name} only in [{home}], and ignores it {where}.',
        remedy,
    )


def _misspelt(setting: Setting) -> str | None:
    """The option that was meant, with its section."""
    name, section = setting.name, setting.section
    ours = None
    # Other packages may add options to nova's sections, so there only a near
    # miss is a mistake.
    if section == conf.GROUP:
        ours = nearest(name, _OURS, 0.7)
    elif section in _SCHEDULING_SECTIONS:
        ours = nearest(name, options.SCHEDULING, _NEAR_MISS)
    elif section in ('DEFAULT', 'compute'):
        ours = nearest(name, options.CPU_SETS, 0.85)
    if ours:
        return options.label(ours)

    known = {
        n: n for n, o in options.SCHEDULING.items() if o.section == section
    }
    if _is_novas(section):
        known.update(nova_adapter.option_names()[section])
    if section.startswith('mdev_'):
        known.update((new, new) for new in options.MDEV_OPTIONS)
    by_words = {_words(old): old for old in known}
    cutoff = 0.8 if section in _DEVICE_SECTIONS else _NEAR_MISS
    meant = by_words.get(_words(name)) or nearest(name, known, cutoff)
    if not meant and section in _OWN_SECTIONS:
        meant = _shortened(name.removeprefix(f'{section}_'), known)
    if meant:
        return f'[{section}] {known[meant]}'
    return _capacity(name) if section in ('DEFAULT', 'compute') else None


def _shortened(name: str, known: Collection[str]) -> str | None:
    """An option from whose name up to half of the words were left out."""
    words = _words(name)
    longer = [
        other
        for other in known
        if words <= _words(other) and 2 * len(words) >= len(_words(other))
    ]
    return nearest(name, longer, 0)


def _capacity(name: str) -> str | None:
    """The reserves and ratios that differ from this name by one word."""
    words = _words(name)
    close = [
        f'[DEFAULT] {other}'
        for other in nova_adapter.option_names().get('DEFAULT', ())
        if _CAPACITY.fullmatch(other)
        and len(words & _words(other)) >= 2
        and len(words - _words(other)) <= 1
        and len(_words(other) - words) <= 1
    ]
    return ' or '.join(close) or None


def _words(name: str) -> frozenset[str]:
    """A name's words, whatever their order and number."""
    return frozenset(w.removesuffix('s') for w in re.split('[_-]', name))
