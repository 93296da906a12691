"""``python -m tests.docs.interface``: the flags and JSON fields, as a list.

``released-interface.txt`` is this list for the last release.
"""

import argparse
import contextlib
import io
import json
import pathlib
import tempfile

from nova_sched_ext.cmd import flags as cmd_flags
from nova_sched_ext.cmd import main

EXAMPLES = pathlib.Path(__file__).parents[2] / 'examples'
_ON_THE_TUTORIAL = (
    'audit',
    'capacity',
    'capacity --survive rack',
    'capacity --flavor large --count 99',
    'capacity --flavor large --count 30 --like web-a-1',
    'explain --flavor small',
    'explain --server reports',
    'maintain --dry-run db-1 db-2',
    'overview {scratch}/page.html',
    'plan drain old-1 db-1 db-2',
    'plan mend',
)
_OTHERS = (
    'check-config {scratch}/nova.conf',
    'report {scratch}/nova.conf',
    'simulate {examples}/smt.yaml',
)
#: The keys of these are names from the cloud, and not fields.
_BY_NAME = {
    *('allocations', 'facts', 'hosts', 'limits', 'nodes'),
    *('refusals', 'resources', 'shares'),
}


def flags(parser, command='nova-sched-ext'):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                yield from flags(child, f'{command} {name}')
            continue
        for flag in action.option_strings:
            for choice in action.choices or ['']:
                yield f'{command} {flag} {choice}'.strip()


def fields():
    snapshot = '--snapshot {examples}/tutorial/cloud.yaml'
    lines = [*(f'{line} {snapshot}' for line in _ON_THE_TUTORIAL), *_OTHERS]
    with tempfile.TemporaryDirectory() as scratch:
        pathlib.Path(scratch, 'nova.conf').write_text('[a]\nvcpu_pin_set=1\n')
        for line in lines:
            argv = [
                word.format(scratch=scratch, examples=EXAMPLES)
                for word in line.split()
            ]
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                main.main([*argv, '--format=json'])
            yield from _paths(json.loads(printed.getvalue()), f'{argv[0]} ')


def _paths(node, path):
    if isinstance(node, list):
        for item in node:
            yield from _paths(item, f'{path}[]')
    elif isinstance(node, dict) and path.rpartition('.')[2] not in _BY_NAME:
        for key, value in node.items():
            yield f'{path}.{key}'
            yield from _paths(value, f'{path}.{key}')


def listing():
    return {*flags(cmd_flags.parser()), *fields()}


if __name__ == '__main__':
    print(*sorted(listing()), sep='\n')
