"""Each goal on a cloud that is 90% full, beside ``audit``."""

from benchmarks.planning import commands

GOALS = {
    'audit': ['audit'],
    'drain a rack of 20': ['plan', 'drain', '--rack', 'rack-of-host0'],
    'evacuate 3 hosts': ['plan', 'evacuate'],
    'rebalance': ['plan', 'rebalance'],
    'mend': ['plan', 'mend'],
    'make room for 20': [
        'plan',
        'make-room',
        '--flavor=memory.8',
        '--count=20',
    ],
    'consolidate': ['plan', 'consolidate'],
}


def measure(hosts: int) -> list[dict[str, object]]:
    return commands.measure(hosts, GOALS, full=True)
