"""What Cyborg's API knows, in a cloud that has one."""

import dataclasses
from typing import Any

from keystoneauth1 import exceptions as keystone_exceptions

from nova_sched_ext.cloud import http
from nova_sched_ext.cloud import redact


@dataclasses.dataclass(frozen=True)
class Catalogue:
    #: The UUIDs of the providers that Cyborg manages.
    providers: frozenset[str] = frozenset()
    profiles: dict[str, tuple[dict[str, str], ...]] = dataclasses.field(
        default_factory=dict
    )


def read(adapter: Any) -> Catalogue:
    """:param adapter: keystoneauth's, or None if there is no Cyborg."""
    if adapter is None:
        return Catalogue()
    cyborg = http.Client(adapter, patience=0, name='Cyborg')
    try:
        deployables = _list(cyborg, 'deployables')
    except http.Outage as error:
        if isinstance(error.__cause__, keystone_exceptions.EndpointNotFound):
            return Catalogue()
        raise
    return Catalogue(
        frozenset(d['rp_uuid'] for d in deployables if d.get('rp_uuid')),
        {
            profile['name']: tuple(map(redact.pairs, profile['groups']))
            for profile in _list(cyborg, 'device_profiles')
        },
    )


def _list(cyborg: http.Client, collection: str) -> Any:
    try:
        return cyborg.get(f'/{collection}')[collection]
    except http.NotFound:
        # The catalog may give the endpoint without its version.
        return cyborg.get(f'/v2/{collection}')[collection]
