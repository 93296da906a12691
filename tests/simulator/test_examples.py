"""Each example shows stock nova's fault, and the plugin without it."""

import pytest

from tests.simulator import running
from tests.simulator.running import codes
from tests.simulator.running import per_host
from tests.simulator.running import used


def cpu_accounting(stock, plugin):
    assert codes(stock) == {'pinned-floating-conflict', 'cpus-undercounted'}
    # Two guests of 2 vCPUs, each with an emulator thread.
    assert used(plugin, 'VCPU') == {'legacy-1': 14, 'legacy-2': 6}


def demo(stock, plugin):
    assert codes(stock) == {'pinned-floating-conflict', 'wrong-owner'}
    assert (per_host(stock)['web-3'], per_host(stock)[None]) == (6, 2)
    assert stock.outcomes[-1].error and not plugin.outcomes[-1].error
    assert per_host(plugin) == {
        **dict.fromkeys(['web-1', 'web-2', 'web-3', 'gpu-2'], 2),
        'db-2': 4,
        'ml-cpu': 2,
        'ml-gpu': 2,
        'big-1': 2,
        'big-2': 5,
    }


def load_spreading(stock, plugin):
    assert max(per_host(stock).values()) >= 7
    assert list(per_host(plugin).values()) == [3, 3, 3]


def overcommit(stock, plugin):
    assert codes(stock) == {'overcommit-limit'}
    assert used(stock, 'VGPU') == {'gpu': 0}
    assert per_host(plugin) == {
        'premium-1': 3,
        'premium-2': 3,
        'gpu': 4,
        None: 2,
    }


def racks(stock, plugin):
    assert codes(stock) == {'group-over-cap'}
    members = [load.host[0] for load in plugin.hosts if load.guests]
    assert sorted(map(members.count, 'abc')) == [1, 2, 2]
    assert used(plugin, 'VCPU')['b-1'] == 0


def smt(stock, plugin):
    assert 'smt-forbidden' in codes(stock)
    first, second, third, require = plugin.outcomes
    assert first.host == second.host == 'no-smt'
    assert '[thread-policy-unavailable]' in third.error
    assert require.host in ('smt', 'legacy-smt')


def vgpu_ownership(stock, plugin):
    assert codes(stock) == {'wrong-owner'}
    hosts = [outcome.host for outcome in plugin.outcomes]
    assert hosts == ['nova-gpu'] * 3 + ['cyborg-gpu'] * 3


@pytest.mark.parametrize(
    'path', sorted(running.EXAMPLES.glob('*.yaml')), ids=lambda p: p.stem
)
def test_example(path):
    stock, plugin = running.simulate(path, compare=True)
    assert (stock.scheduler, plugin.scheduler) == ('stock', 'plugin')
    assert plugin.problems == ()
    globals()[path.stem.replace('-', '_')](stock, plugin)
