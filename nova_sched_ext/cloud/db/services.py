"""Glance, Neutron and Cyborg, reached with the logins that nova.conf has."""

from collections.abc import Iterable, Iterator
import contextlib
from typing import Any

from keystoneauth1 import identity
from keystoneauth1 import loading
from keystoneauth1 import noauth
from nova import context as nova_context
from nova import exception
import nova.conf

CONF = nova.conf.CONF

#: Segment IDs by network and CIDR. Nova's copy of a port has no subnet ID.
Segments = dict[tuple[str, str], str]
_TLS_OPTIONS = ('cafile', 'certfile', 'insecure')


def existing(images: Iterable[str]) -> dict[str, bool]:
    """Whether Glance has each image. Without an answer it is left out."""
    found: dict[str, bool] = {}
    # After any failure, each further try could cost a whole timeout.
    with contextlib.suppress(Exception):
        found.update(_ask_glance(sorted(images)))
    return found


def _ask_glance(images: list[str]) -> Iterator[tuple[str, bool]]:
    if not images:
        return
    # The client is slow to import, and many reads never need it.
    from nova.image import glance

    # Nova has no login of its own for Glance, so [placement] gives one.
    auth = loading.load_auth_from_conf_options(CONF, 'placement')
    sees_all = True
    if isinstance(auth, identity.BaseIdentityPlugin):
        session = loading.load_session_from_conf_options(CONF, 'placement')
        sees_all = 'admin' in (auth.get_access(session).role_names or ())
    context = nova_context.RequestContext(is_admin=True, user_auth_plugin=auth)
    for image in images:
        try:
            glance.API().get(context, image, show_deleted=False)
        except exception.ImageNotFound:
            # Without the admin role, another project's image gives 404 too.
            if sees_all:
                yield image, False
        except exception.ImageNotAuthorized:
            continue
        else:
            yield image, True


def segments() -> Segments | None:
    """The segment of each routed subnet. None if Neutron does not say."""
    from nova.network import neutron

    try:
        client = neutron.get_client(nova_context.get_admin_context(), True)
        listed = client.list_subnets(
            fields=['network_id', 'cidr', 'segment_id']
        )
    except Exception:
        # Guests then stay on the segments of their hosts, which is safe.
        return None
    return {
        (subnet['network_id'], subnet['cidr']): subnet['segment_id']
        for subnet in listed['subnets']
        if subnet.get('segment_id')
    } or None


def cyborg_adapter() -> Any:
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
