"""The plugin's lines arrive under the operator's ``log_config_append``."""

import logging
import os
import pathlib

import fixtures
import nova.conf
from oslo_log import log as oslo_log

from nova_sched_ext.scheduler import log_lines
from tests.scheduler import base

CONFIG = """
[loggers]
keys = root, nova{also}
[handlers]
keys = file, own, null
[formatters]
keys = plain
[logger_root]
level = {root_level}
handlers = {root_handler}
[logger_nova]
level = {nova_level}
handlers = file
qualname = nova
[logger_ours]
level = INFO
handlers = own
qualname = nova_sched_ext
[handler_file]
class = FileHandler
args = ('{folder}/nova.log',)
formatter = plain
[handler_own]
class = FileHandler
args = ('{folder}/own.log',)
formatter = plain
[handler_null]
class = logging.NullHandler
args = ()
[formatter_plain]
format = %(levelname)s %(name)s %(message)s
"""


class LogConfigAppend(base.Scheduler):
    def configure(self, **choices):
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self.path = self.folder / 'logging.conf'
        usual = {
            'also': '',
            'root_level': 'WARNING',
            'root_handler': 'null',
            'nova_level': 'INFO',
        }
        self.path.write_text(
            CONFIG.format(folder=self.folder, **{**usual, **choices})
        )
        for logger in oslo_log._iter_loggers():
            if isinstance(logger, logging.Logger):
                self.addCleanup(logger.setLevel, logger.level)
                for name in 'handlers', 'parent', 'propagate':
                    self.addCleanup(
                        setattr, logger, name, getattr(logger, name)
                    )
        self.flags(log_config_append=str(self.path))
        self.reload()
        self.host('a')

    def reload(self):
        """What oslo.log does at start-up, and again on SIGHUP."""
        os.utime(self.path)
        oslo_log._load_log_config.old_time = 0
        oslo_log._load_log_config(nova.conf.CONF.log_config_append)

    def lines(self, text, name='nova.log'):
        lines = (self.folder / name).read_text().splitlines()
        return [line for line in lines if text in line]

    def test_a_file_that_knows_only_nova(self):
        self.configure()
        self.restart()
        self.refused(vcpus=999)
        self.assertEqual(1, len(self.lines(log_lines.STARTED)))
        self.reload()
        self.refused(vcpus=999)
        first, _ = self.lines('hosts fit')
        self.assertTrue(first.startswith('INFO nova_sched_ext.scheduler.'))

    def test_a_root_logger_that_takes_only_warnings(self):
        self.configure(root_handler='own')
        self.restart(mode='report')
        self.boot()
        self.assertEqual(1, len(self.lines(log_lines.JUDGED)))
        self.assertEqual([], self.lines('will find nothing'))

    def test_the_plugin_s_own_logger_is_left_alone(self):
        self.configure(also=', ours')
        self.restart()
        self.assertEqual([], self.lines(log_lines.STARTED))
        self.assertEqual(1, len(self.lines(log_lines.STARTED, 'own.log')))

    def test_report_mode_warns_if_nova_logs_no_info(self):
        self.configure(nova_level='WARNING')
        self.restart(mode='report')
        self.assertEqual(1, len(self.lines('will find nothing')))
