"""What Cyborg's API knows, in a cloud that has one."""

import dataclasses
from typing import Any

from keystoneauth1 import exceptions as keystone_exceptions
from keystoneauth1 import identity
from keystoneauth1 import loading
from keystoneauth1 import noauth
from nova import utils as nova_utils
import nova.conf

from nova_sched_ext.cloud import redact

CONF = nova.conf.CONF


@dataclasses.dataclass(frozen=True)
class Catalogue:
    #: The UUIDs of the providers that Cyborg manages.
    providers: frozenset[str] = frozenset()
    profiles: dict[str, tuple[dict[str, str], ...]] = dataclasses.field(
        default_factory=dict
    )


def read() -> Catalogue:
    """Empty if the cloud has no Cyborg."""
    # [cyborg] holds no credentials, as nova calls it with the user's token.
    auth = loading.load_auth_from_conf_options(CONF, 'placement')
    has_catalog = isinstance(auth, identity.BaseIdentityPlugin)
    if not (has_catalog or CONF.cyborg.endpoint_override):
        return Catalogue()
    adapter = nova_utils.get_ksa_adapter(
        'accelerator', auth or noauth.NoAuth()
    )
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
