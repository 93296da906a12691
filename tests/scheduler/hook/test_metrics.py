"""The workers' counters."""

import fcntl
import os
import pathlib
import subprocess
import sys
from unittest import mock

import fixtures
from prometheus_client import parser
import pytest

from nova_sched_ext.scheduler.hook import metrics
from tests.scheduler import base

PLACED = metrics.Ending(metrics.PLACED, guests=2)
WORKER = """
import sys
from nova_sched_ext.scheduler.hook import metrics
metrics._LOCK_WAIT_SECONDS = 60
for _ in range(50):
    metrics.count(sys.argv[1], metrics.Ending('placed', guests=2), 0.5)
"""


def read(folder):
    """The samples that are not 0, without the common prefix."""
    text = pathlib.Path(folder, metrics.FILE_NAME).read_text()
    return {
        ' '.join(
            [s.name.removeprefix('nova_sched_ext_'), *s.labels.values()]
        ): s.value
        for family in parser.text_string_to_metric_families(text)
        for s in family.samples
        if s.value
    }


def test_workers_add_up_and_leave_one_file(tmp_path):
    metrics.count(str(tmp_path), PLACED, 99)
    command = [sys.executable, '-c', WORKER, tmp_path]
    workers = [subprocess.Popen(command, umask=0o077) for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    found = read(tmp_path)
    assert found['requests_total placed'] == 101
    assert found['guests_placed_total'] == 202
    assert found['request_duration_seconds_sum'] == 149
    assert found['request_duration_seconds_count'] == 101
    assert found['request_duration_seconds_bucket 0.5'] == 100
    assert 'request_duration_seconds_bucket 0.25' not in found
    (file,) = tmp_path.iterdir()
    assert file.stat().st_mode & 0o777 == 0o644


@pytest.mark.parametrize(
    'before',
    [b'\xff\0', b'x{', b'nova_sched_ext_refusals_total{code="x"} 7\n'],
)
def test_labels_stay_bounded_whatever_the_file_held(tmp_path, before):
    (tmp_path / metrics.FILE_NAME).write_bytes(before)
    metrics.count(str(tmp_path), metrics.Ending('refused', code='a"\n'), 99)
    refusals = {k: v for k, v in read(tmp_path).items() if 'refusals' in k}
    assert refusals == {'refusals_total other': 1}


def test_what_cannot_be_written_is_kept_and_warned_of_once(tmp_path):
    folder = tmp_path / 'later'
    with mock.patch.object(metrics.LOG, 'warning') as warning:
        metrics.count(str(folder), PLACED, 1)
        folder.mkdir()
        holder = os.open(folder, os.O_RDONLY)
        fcntl.flock(holder, fcntl.LOCK_EX)
        metrics.count(str(folder), PLACED, 1)
        os.close(holder)
        metrics.count(str(folder), PLACED, 1)
    warning.assert_called_once()
    assert read(folder)['requests_total placed'] == 3


class InTheScheduler(base.Scheduler):
    def test_counts_every_ending_across_restarts(self):
        folder = self.useFixture(fixtures.TempDir()).path
        self.restart(metrics_dir=folder)
        self.assertEqual({}, read(folder))
        self.host('old', legacy=True)
        self.boot_many(2, base.PINNED)
        self.refused()
        self.restart(metrics_dir=folder, mode='report')
        self.boot()
        with fixtures.MockPatchObject(
            self.manager, '_schedule', side_effect=KeyError
        ):
            self.assertRaises(KeyError, self.boot)
        self.assertEqual(
            {
                'requests_total placed': 2,
                'requests_total refused': 1,
                'requests_total error': 1,
                'guests_placed_total': 3,
                'refusals_total no-capacity': 1,
                'report_differences_total would-fail': 1,
            },
            {k: v for k, v in read(folder).items() if 'duration' not in k},
        )

        self.restart(metrics_dir=f'{folder}/missing', mode='report')
        self.assertEqual('old', self.boot().host)
        self.assertEqual(1, len(self.logged('Cannot write metrics')))
