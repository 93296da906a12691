"""The placement quality benchmark, on a few of its clouds."""

from benchmarks.quality import clouds
from benchmarks.quality import comparison
from benchmarks.quality import report


def test_no_workload_is_worse_than_on_stock_nova():
    for workload in clouds.WORKLOADS:
        stock, plugin = comparison.compare(workload(1))
        assert (plugin.refusals, plugin.broke) == (0, 0), workload
        if not (stock.refusals or stock.broke):
            assert plugin.fullest <= stock.fullest, workload


def test_only_the_kind_that_came_second_broke_the_rule():
    flavors = ['m', clouds.PINNED_FLAVOR, 'm', 'm']
    cloud = clouds.legacy(1)
    cloud['hosts'][0]['count'] = 1
    cloud['requests'] = [{'flavor': name} for name in flavors]
    result = comparison.compare(cloud)
    assert (result.stock.broke, result.plugin.refusals) == (1, 1)
    assert result.counted == 0


def test_report_names_the_worst_cloud(capsys):
    report.random_clouds(2, simulate=False)
    assert 'Worst: cloud' in capsys.readouterr().out
