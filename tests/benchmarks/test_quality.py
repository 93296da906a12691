"""The placement quality benchmark, on a few of its clouds."""

from benchmarks.quality import churn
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


def test_large_guests_find_room_among_arrivals_and_departures():
    cloud = churn.Cloud(6, 48, 196608, pinned=True)
    played = churn.events(cloud, 1)
    assert any(event.vcpus < 0 for event in played)
    stock, plugin = (
        churn.score(cloud, played, run)
        for run in comparison.play(churn.cloud_file(cloud, played))
    )
    assert plugin.refused_vcpus < stock.refused_vcpus
    assert plugin.fullest <= stock.fullest


def test_wide_guests_keep_the_only_hosts_that_are_wide_enough():
    """The other hosts have vGPUs, and so would be used last."""
    assert comparison.compare(clouds.mixed(32)).plugin.refused == {}
