"""A line of nova.conf, and the findings that can be made about it."""

from collections.abc import Iterator
import dataclasses
import re
from typing import Literal

from nova_sched_ext.cloud.model import ConfigProblem

#: The codes are stable, and check-config.rst explains each.
Code = Literal[
    'builtin-filters-dropped',
    'builtin-weighers-dropped',
    'byte-order-mark',
    'cpu-pool-missing',
    'cpu-pool-too-small',
    'cpu-sets-overlap',
    'cpu-unknown',
    'feature-in-use',
    'host-renamed',
    'indented-line',
    'inline-comment',
    'invalid-class-path',
    'invalid-cpu-set',
    'invalid-encoding',
    'invalid-value',
    'legacy-cpu-pinning',
    'mdev-class-in-use',
    'mdev-type-unused',
    'numa-filter-missing',
    'numa-filter-twice',
    'numa-node-unknown',
    'option-in-upper-case',
    'option-in-wrong-section',
    'option-missing',
    'option-needs-hook',
    'options-conflict',
    'pinned-cpu-omitted',
    'plugin-weighers-missing',
    'removed-option',
    'repeated-option',
    'reserved-cpus-conflict',
    'syntax-error',
    'unknown-filter',
    'unknown-option',
    'unknown-page-size',
    'unreadable-file',
    'unresolved-reference',
    'weigher-outvoted',
]
Findings = Iterator[ConfigProblem]

COMMENT = re.compile(r'#|(^|\s);')
MOVE_COMMENT = (
    'Put the comment on a line of its own: oslo.config takes it as part of '
    'the value.'
)


@dataclasses.dataclass(frozen=True)
class Setting:
    """One ``name = value``, which may go on over indented lines."""

    file: str
    #: It is None for a finding about the whole file.
    line: int | None = None
    #: It is in lower case, as oslo.config compares it, unless it is DEFAULT.
    section: str = ''
    name: str = ''
    value: str = dataclasses.field(default='', repr=False)

    @property
    def key(self) -> tuple[str, str]:
        return self.section, self.name

    def below(self, lines: int) -> 'Setting':
        """One of the indented lines that continue the value."""
        return dataclasses.replace(self, line=self.line and self.line + lines)

    def warning(self, code: Code, message: str, remedy: str) -> ConfigProblem:
        """Nova starts, but not as the file's author meant."""
        return ConfigProblem(
            code, 'warning', self.file, message, remedy, self.line
        )

    def failure(self, code: Code, message: str, remedy: str) -> ConfigProblem:
        """A service does not start, or cannot do its work."""
        return ConfigProblem(
            code, 'failure', self.file, message, remedy, self.line
        )

    def refusal(self, code: Code, cause: str, remedy: str) -> ConfigProblem:
        """The failure for a cause that keeps nova-compute from starting."""
        message = f'{cause}, so nova-compute does not start.'
        return self.failure(code, message, remedy)

    def cure(self, remedy: str) -> str:
        """The remedy for a bad value, unless a comment is what spoils it."""
        return MOVE_COMMENT if COMMENT.search(self.value) else remedy
