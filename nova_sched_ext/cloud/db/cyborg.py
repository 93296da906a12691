"""The way to Cyborg's API that nova.conf gives."""

from typing import Any

from keystoneauth1 import identity
from keystoneauth1 import loading
from keystoneauth1 import noauth
import nova.conf

CONF = nova.conf.CONF

_TLS_OPTIONS = ('cafile', 'certfile', 'insecure')


def adapter() -> Any:
    """None if nova.conf leads to no Cyborg.

    Most clouds leave [cyborg] empty, and it never holds credentials. So
    [placement] gives the login, and the TLS and region that [cyborg] lacks.
    """
    auth = loading.load_auth_from_conf_options(CONF, 'placement')
    session = loading.load_session_from_conf_options(
        CONF, 'placement', auth=auth or noauth.NoAuth()
    )
    if isinstance(auth, identity.BaseIdentityPlugin):
        # Keystone's CA may not be Cyborg's. The plugin keeps the token.
        auth.get_access(session)
    elif not CONF.cyborg.endpoint_override:
        return None
    if any(CONF.cyborg[name] for name in _TLS_OPTIONS):
        session = loading.load_session_from_conf_options(
            CONF, 'cyborg', auth=session.auth
        )
    return loading.load_adapter_from_conf_options(
        CONF,
        'cyborg',
        session=session,
        region_name=CONF.cyborg.region_name or CONF.placement.region_name,
        raise_exc=False,
    )
