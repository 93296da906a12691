"""One file, read with oslo.config's parser but keeping line numbers."""

import dataclasses
import io
import os

from oslo_config import iniparser

from nova_sched_ext.checks.config import findings
from nova_sched_ext.cloud.model import ConfigProblem

_MAX_BYTES = 16 << 20
_BOM = '\ufeff'
_SAVE_AS_UTF8 = 'Save the file as UTF-8 without a byte order mark.'


@dataclasses.dataclass(frozen=True)
class Setting:
    """One ``name = value``, which may go on over indented lines."""

    file: str
    line: int
    #: As oslo.config compares it: in lower case, except DEFAULT.
    section: str
    name: str
    value: str = dataclasses.field(repr=False)

    @property
    def key(self) -> tuple[str, str]:
        return self.section, self.name

    def finding(
        self,
        code: str,
        severity: str,
        message: str,
        remedy: str,
        *,
        lines_below: int = 0,
    ) -> ConfigProblem:
        return ConfigProblem(
            code, severity, self.file, message, remedy, self.line + lines_below
        )

    def refusal(self, code: str, cause: str, remedy: str) -> ConfigProblem:
        """The failure for a cause that keeps nova-compute from starting."""
        message = f'{cause}, so nova-compute does not start.'
        return self.finding(code, findings.FAILURE, message, remedy)


@dataclasses.dataclass
class File:
    path: str
    settings: list[Setting] = dataclasses.field(default_factory=list)
    problems: list[ConfigProblem] = dataclasses.field(default_factory=list)
    #: Whether it was read to its end.
    complete: bool = False

    def fail(
        self, code: str, line: int | None, message: str, remedy: str
    ) -> None:
        self.problems.append(
            ConfigProblem(
                code, findings.FAILURE, self.path, message, remedy, line
            )
        )


class _Parser(iniparser.BaseParser):
    def __init__(self, file: File) -> None:
        self._file = file
        self._section: str | None = None
        self._first_line = 0

    def new_section(self, section: str) -> None:
        self._section = section if section == 'DEFAULT' else section.lower()

    def _split_key_value(self, line: str) -> tuple[str, list[str]]:
        # assignment() comes only after the value's last line.
        self._first_line = self.lineno
        return super()._split_key_value(line)

    def assignment(self, key: str, value: list[str]) -> None:
        if self._section is None:
            raise iniparser.ParseError(
                'Section must be started before assignment',
                self._first_line,
                '',
            )
        self._file.settings.append(
            Setting(
                self._file.path,
                self._first_line,
                self._section,
                key,
                '\n'.join(value),
            )
        )


def read(path: str) -> File:
    file = File(path)
    data = _read_bytes(file)
    if data is None:
        return file
    try:
        lines = io.StringIO(data.decode(), newline=None).readlines()
    except UnicodeDecodeError as error:
        file.fail(
            findings.INVALID_ENCODING,
            len(data[: error.start + 1].splitlines()),
            'The line is not UTF-8 (UTF-16, or accents in a Windows encoding, '
            'perhaps), so nova cannot read the file. Checking stopped here.',
            _SAVE_AS_UTF8,
        )
        return file
    for index, line in enumerate(lines):
        if line.startswith(_BOM):
            lines[index] = line.lstrip(_BOM)
            file.fail(
                findings.BYTE_ORDER_MARK,
                index + 1,
                'The line starts with a byte order mark (BOM), which '
                'oslo.config cannot parse.',
                _SAVE_AS_UTF8,
            )
    try:
        _Parser(file).parse(lines)
    except iniparser.ParseError as error:
        # str(error) quotes the line, which may hold a password.
        indented = lines[error.lineno - 1].startswith((' ', '\t'))
        file.fail(
            findings.SYNTAX_ERROR,
            error.lineno,
            f'oslo.config cannot parse the line: {error.msg}. Checking '
            'stopped here.',
            'Remove the spaces at the start of the line: only the rest of a '
            'value may be indented.'
            if indented
            else 'Write "[section]" alone on a line, and below it '
            '"name = value" or "# comment". Then check again.',
        )
    else:
        file.complete = True
    return file


def _read_bytes(file: File) -> bytes | None:
    remedy = 'Check the path, and that this user may read it.'
    try:
        with open(os.path.expanduser(file.path), 'rb') as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        cause = error.strerror
        if isinstance(error, IsADirectoryError):
            remedy = 'Name its files, or give it as --config-dir.'
    else:
        if len(data) <= _MAX_BYTES:
            return data
        cause = f'it is larger than {_MAX_BYTES >> 20} MiB'
    file.fail(
        findings.UNREADABLE_FILE,
        None,
        f'Cannot read the file: {cause}.',
        remedy,
    )
    return None
