"""Logs in as clouds.yaml or the OS_* variables say, with openstacksdk."""

import functools
from importlib import metadata
import os
from typing import Any

import openstack  # type: ignore[import-not-found, unused-ignore]
import yaml

from nova_sched_ext import errors
from nova_sched_ext.cloud import redact

_PROGRAM = 'nova-sched-ext'
# The SDK's default is to wait for ever.
_HTTP_TIMEOUT_SECONDS = 120


class Service:
    """One API. Failures to reach it surface at the first request."""

    def __init__(self, connection: Any, kind: str) -> None:
        self._connection = connection
        self._kind = kind.replace('-', '_')

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        version: str | None = None,
    ) -> Any:
        return getattr(self._connection, self._kind).request(
            path,
            method,
            microversion=version,
            json=body,
            raise_exc=False,
            # clouds.yaml may turn a cache on, which would hide every change.
            skip_cache=True,
            # clouds.yaml may ask for retries, and openstacksdk before 4.15
            # makes one unasked. Either would send an action twice.
            connect_retries=0,
            status_code_retries=0,
        )

    get = functools.partialmethod(request, 'GET')
    put = functools.partialmethod(request, 'PUT')
    post = functools.partialmethod(request, 'POST')


class Session:
    def __init__(
        self, cloud: str | None, region_name: str | None = None
    ) -> None:
        """:param cloud: None leaves the choice to the OS_* variables.

        :param region_name: as for openstackclient, it comes before
            OS_REGION_NAME, and both come before clouds.yaml.
        """
        try:
            region = openstack.config.get_cloud_region(
                cloud=cloud,
                region_name=region_name or os.environ.get('OS_REGION_NAME'),
                app_name=_PROGRAM,
                app_version=metadata.version(_PROGRAM),
            )
            if not region.config.get('api_timeout'):
                region.config['api_timeout'] = _HTTP_TIMEOUT_SECONDS
            self._connection = openstack.connection.Connection(config=region)
            self._connection.session.get_auth_headers()
        except Exception as error:
            # The SDK, keystoneauth and the parsers share no base class.
            source = f'cloud {cloud}' if cloud else 'the OS_* variables'
            raise errors.Error(
                f'Cannot log in with {source}: {_cause(error)}'
                + ('' if cloud else '\nSet them, or give --os-cloud NAME.')
            ) from None
        self.service = functools.partial(Service, self._connection)
        self.region = self._settle_region()

    @property
    def target(self) -> str:
        """Which cloud and region this is, as a phrase for people."""
        name = self._connection.config.name
        cloud = f'cloud {name}'
        if name in ('', 'envvars', 'defaults'):
            cloud = 'the cloud of the OS_* variables'
        return f'{cloud}, region {self.region}' if self.region else cloud

    def _settle_region(self) -> str | None:
        """The region of the compute API, if there is a name for it."""
        config = self._connection.config
        chosen: str | None = config.get_region_name('compute')
        auth: Any = self._connection.session.auth
        if chosen or config.get_endpoint('compute'):
            return chosen or None
        if not hasattr(auth, 'get_access'):
            # Only a login through Keystone comes with a catalog.
            return None
        catalog = auth.get_access(self._connection.session).service_catalog
        regions: list[str] = [
            endpoint.region_name
            for endpoint in catalog.get_endpoint_data_list(
                service_type='compute',
                interface=config.get_interface('compute'),
            )
        ]
        if len(set(regions)) > 1:
            # Each service would otherwise take the first of its own regions.
            config.config['region_name'] = regions[0]
        return regions[0] if regions else None

    def offers(self, kind: str) -> bool:
        """Whether the catalog, or an override, names such a service."""
        config = self._connection.config
        return bool(
            config.has_service(kind) and config.get_session_endpoint(kind)
        )


def _cause(error: Exception) -> str:
    if isinstance(error, yaml.YAMLError):
        # The file and the line are not in the first line of its text.
        return ' '.join(str(error).split())
    if isinstance(error, OSError) and error.filename:
        return f'{error.filename}: {error.strerror}'
    return redact.cause(error)
