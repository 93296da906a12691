"""One file, read with oslo.config's parser but keeping line numbers."""

import io
import os

from oslo_config import iniparser

from nova_sched_ext.checks.config.setting import Findings
from nova_sched_ext.checks.config.setting import Setting

_MAX_BYTES = 16 << 20
_BOM = '\ufeff'
_SAVE_AS_UTF8 = 'Save the file as UTF-8 without a byte order mark.'


class File(iniparser.BaseParser):
    def __init__(self, path: str) -> None:
        self.path = path
        self.settings: list[Setting] = []
        #: Whether it was read to its end.
        self.complete = False
        self._section: str | None = None
        self._first_line = 0
        self.problems = list(self._read())

    def new_section(self, section: str) -> None:
        self._section = section if section == 'DEFAULT' else section.lower()

    def _split_key_value(self, line: str) -> tuple[str, list[str]]:
        # The parser calls assignment() only after the value's last line.
        self._first_line = self.lineno
        return super()._split_key_value(line)

    def assignment(self, key: str, value: list[str]) -> None:
        line, section = self._first_line, self._section
        if section is None:
            cause = 'Section must be started before assignment'
            raise iniparser.ParseError(cause, line, '')
        text = '\n'.join(value)
        self.settings.append(Setting(self.path, line, section, key, text))

    def _read(self) -> Findings:
        try:
            with open(os.path.expanduser(self.path), 'rb') as stream:
                data = stream.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise OSError(0, f'it is larger than {_MAX_BYTES >> 20} MiB')
            lines = io.StringIO(data.decode(), newline=None).readlines()
            for number, line in enumerate(lines, 1):
                if line.startswith(_BOM):
                    yield Setting(self.path, number).failure(
                        'byte-order-mark',
                        'The line starts with a byte order mark (BOM), which '
                        'oslo.config cannot parse.',
                        _SAVE_AS_UTF8,
                    )
            lines = [line.lstrip(_BOM) for line in lines]
            self.parse(lines)
            self.complete = True
        except OSError as error:
            yield Setting(self.path).failure(
                'unreadable-file',
                f'Cannot read the file: {error.strerror}.',
                'Name its files, or give it as --config-dir.'
                if isinstance(error, IsADirectoryError)
                else 'Check the path, and that this user may read it.',
            )
        except UnicodeDecodeError as error:
            number = len(data[: error.start + 1].splitlines())
            yield Setting(self.path, number).failure(
                'invalid-encoding',
                'The line is not UTF-8 (UTF-16, or accents in a Windows '
                'encoding, perhaps), so nova cannot read the file. Checking '
                'stopped here.',
                _SAVE_AS_UTF8,
            )
        except iniparser.ParseError as error:
            # str(error) quotes the line, which may hold a password.
            yield Setting(self.path, error.lineno).failure(
                'syntax-error',
                f'oslo.config cannot parse the line: {error.msg}. Checking '
                'stopped here.',
                'Remove the spaces at the start of the line: only the rest of '
                'a value may be indented.'
                if lines[error.lineno - 1].startswith((' ', '\t'))
                else 'Write "[section]" alone on a line, and below it '
                '"name = value" or "# comment". Then check again.',
            )
