"""Hosts whose guests keep the shared CPUs too busy, by their measured use."""

from collections.abc import Collection, Iterator

from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index

HOST_BUSY = base.Problem(
    'host-busy',
    base.WARNING,
    'host',
    'Run "nova-sched-ext plan rebalance" with the same --usage, and apply the '
    'plan.',
)
USAGE_UNKNOWN = base.Problem(
    'usage-unknown',
    base.WARNING,
    'host',
    "Check that Prometheus gets this host's guests. A new guest needs a few "
    'hours of values.',
)


class UsageCheck(base.Check):
    title = 'CPU use'

    def applies_to(self, cloud: index.Index) -> bool:
        return any(guest.busy_cpus for guest in cloud.cloud.guests)

    def cannot_run_without(self, cloud: index.Index) -> Collection[str]:
        return ()

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        # Only an audit with measurements pays for loading numpy.
        from nova_sched_ext.cloud.analysis import cpu_use

        use, names = cpu_use.CPUUse(cloud), base.Names(cloud)
        for host in cloud.hypervisors:
            now = use.of_host(host)
            if now.peak > cpu_use.BUSY_PERCENT:
                busiest = use.busiest_guests(host)
                listed = base.first_few(
                    [
                        f'{names.server(u)} with {n:.1f}'
                        for u, n in busiest.items()
                    ]
                )
                yield HOST_BUSY.at(
                    host.name,
                    f'At their peak, its guests use {now.peak:.0f}% of its '
                    'shared CPUs. The guests that keep most CPUs busy then '
                    f'are {listed}.',
                    percent=round(now.peak, 1),
                    servers=list(busiest),
                    busy_cpus=busiest,
                )
            elif now.peak + now.unknown > cpu_use.BUSY_PERCENT:
                servers = [guest.uuid for guest in use.unmeasured(host)]
                yield USAGE_UNKNOWN.at(
                    host.name,
                    'It may be too busy, since the CPU use of these guests '
                    f'was not measured: {names.servers(servers)}.',
                    servers=servers,
                )
