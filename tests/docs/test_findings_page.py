"""The table of findings says what the code does."""

import importlib
import pathlib
import pkgutil
import re

from nova_sched_ext import checks
from nova_sched_ext.checks import base

PAGE = pathlib.Path(__file__).parents[2] / 'doc' / 'source' / 'findings.rst'


def test_every_code_is_listed_once_with_its_severity():
    listed = re.findall(r'(?m)^``(.+)`` : (\w+)', PAGE.read_text())
    modules = pkgutil.walk_packages(checks.__path__, f'{checks.__name__}.')
    assert sorted(listed) == sorted(
        (problem.code, problem.severity)
        for module in modules
        if module.name.endswith('.problems')
        for problem in vars(importlib.import_module(module.name)).values()
        if isinstance(problem, base.Problem)
    )
