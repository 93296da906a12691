"""Guests' ports, as Neutron has them."""

import collections
from typing import Any

from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import ports

_PHYSNET = 'provider:physical_network'
_PORT_FIELDS = (
    'device_id',
    'network_id',
    'fixed_ips',
    'binding:vnic_type',
    'binding:profile',
    'numa_affinity_policy',
)


def read(neutron: http.Client, *, routed: bool) -> dict[str, list[model.Port]]:
    """The ports, by the UUID of their server.

    :param routed: whether the cloud has any routed network.
    """

    def listed(kind: str, *fields: str) -> Any:
        return neutron.listed(f'/{kind}', kind, fields=['id', *fields])

    physnets = {
        network['id']: _physnet(network)
        for network in listed('networks', _PHYSNET, 'segments')
    }
    subnets = listed('subnets', 'segment_id') if routed else ()
    segments = {subnet['id']: subnet.get('segment_id') for subnet in subnets}
    found = collections.defaultdict(list)
    for port in listed('ports', *_PORT_FIELDS):
        # Nova goes by the first address alone.
        subnet = next((ip['subnet_id'] for ip in port['fixed_ips']), None)
        found[port['device_id']].append(
            ports.described(
                port.get('binding:vnic_type') or 'normal',
                physnets.get(port['network_id']),
                port.get('binding:profile'),
                port.get('numa_affinity_policy'),
                segment=segments.get(subnet),
            )
        )
    return found


def _physnet(network: Any) -> str | None:
    """Like nova, takes the physical network of the first segment with one."""
    parts = *(network.get('segments') or ()), network
    return next(filter(None, (part.get(_PHYSNET) for part in parts)), None)
