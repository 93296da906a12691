"""How evenly some hosts could share their guests."""

import collections
from collections.abc import Sequence

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import load

#: Large, so that rounding hardly affects the difference of two shares.
_MANY = 1 << 20


def steps(cloud: index.Index, host: model.Host) -> dict[str, float]:
    """By resource class, the points of load that one unit adds to a host."""
    now = load.shares(cloud, host)
    more = load.shares(cloud, host, dict.fromkeys(now, _MANY))
    return {name: (more[name] - now[name]) / _MANY for name in now}


def of(cloud: index.Index, hosts: Sequence[model.Host]) -> float:
    """The load that the hosts would have if guests could be split at will."""
    used = collections.Counter[str]()
    per_point = collections.defaultdict[str, float](float)
    for host in hosts:
        for name, step in steps(cloud, host).items():
            used[name] += cloud.usage[host.uuid, name]
            per_point[name] += 1 / step
    return max((used[name] / per_point[name] for name in used), default=0.0)
