"""The process that runs nova. It does one job, and reports on stdout."""

import gc
import importlib
import logging
import os
import pickle
import sys
import time
from typing import BinaryIO
import warnings

from nova_sched_ext import errors

_SECONDS_BETWEEN_REPORTS = 0.1


class _Channel(logging.Handler):
    """Sends progress, and the warnings that an operator would want."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__(logging.WARNING)
        self._stream = stream
        self._stage, self._sent_at = '', 0.0

    def send(self, kind: str, content: object) -> None:
        # A single write is not mixed with those of nova's other threads.
        self._stream.write(pickle.dumps((kind, content)))
        self._stream.flush()

    def emit(self, record: logging.LogRecord) -> None:
        ours = record.name.startswith('nova_sched_ext.')
        if ours or record.levelno >= logging.ERROR:
            self.send('warning', ' '.join(record.getMessage().split()))

    def progress(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        waited = now - self._sent_at
        if stage != self._stage or waited >= _SECONDS_BETWEEN_REPORTS:
            self._stage, self._sent_at = stage, now
            self.send('progress', (stage, done, total))


def main() -> None:
    channel = _Channel(os.fdopen(os.dup(sys.stdout.fileno()), 'wb'))
    # Whatever a library prints must not mix with the messages.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    warnings.simplefilter('ignore')
    # Nova's modules and the cloud live to the end, so collect garbage rarely.
    gc.set_threshold(100_000)
    with open(sys.argv[1], 'rb') as stream:
        module, function, arguments, options, debug = pickle.load(stream)
    if debug:
        logging.basicConfig(format='%(levelname)s %(name)s %(message)s')
        for name in ('nova.scheduler', 'nova.filters', 'nova_sched_ext'):
            logging.getLogger(name).setLevel(logging.DEBUG)
    logging.getLogger().addHandler(channel)
    channel.progress('Starting nova', 0, 0)
    job = getattr(importlib.import_module(f'.{module}', __package__), function)
    try:
        channel.send('result', job(*arguments, channel.progress, **options))
    except errors.Error as error:
        channel.send('error', error)


if __name__ == '__main__':
    main()
