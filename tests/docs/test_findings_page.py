"""The table of findings says what the code does."""

import pathlib
import re

from nova_sched_ext.checks import runner

PAGE = pathlib.Path(__file__).parents[2] / 'doc' / 'source' / 'findings.rst'


def test_every_code_is_listed_once_with_its_severity():
    listed = re.findall(r'(?m)^``(.+)`` : (\w+)', PAGE.read_text())
    assert sorted(listed) == sorted(
        (problem.code, problem.severity)
        for problem in runner.built_in_problems()
    )
