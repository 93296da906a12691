"""What Cyborg's API knows, in a cloud that has one."""

import dataclasses
from typing import Any

from keystoneauth1 import exceptions as keystone_exceptions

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
    try:
        deployables = _list(adapter, 'deployables')
    except keystone_exceptions.EndpointNotFound:
        return Catalogue()
    return Catalogue(
        frozenset(d['rp_uuid'] for d in deployables if d.get('rp_uuid')),
        {
            profile['name']: tuple(map(redact.pairs, profile['groups']))
            for profile in _list(adapter, 'device_profiles')
        },
    )


def _list(adapter: Any, collection: str) -> Any:
    response = adapter.get(f'/{collection}')
    if response.status_code == 404:
        # The catalog may give the endpoint without its version.
        response = adapter.get(f'/v2/{collection}')
    response.raise_for_status()
    return response.json()[collection]
