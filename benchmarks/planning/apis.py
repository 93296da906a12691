"""A cloud behind nova's real API and real Placement, on loopback."""

from collections.abc import Iterator
import contextlib
import pathlib
import sqlite3
from typing import Any
from unittest import mock

from nova import context
from nova import policy
from nova.api.openstack import compute
from nova.network import security_group_api
import yaml

from benchmarks import audit_site
from nova_sched_ext.cloud import model
from nova_sched_ext.simulator.embedded import services

_LONG_AGO = '2020-01-01 00:00:00'


@contextlib.contextmanager
def serving(cloud: model.Cloud, folder: pathlib.Path) -> Iterator[str]:
    """Yields the path of a clouds.yaml whose cloud is named ``bench``.

    There is no Keystone, Glance or Neutron, so every request is an
    administrator's, and images and ports are not read.
    """
    with (
        services.running(cloud, folder) as site,
        mock.patch.object(
            security_group_api,
            'get_instances_security_groups_bindings',
            return_value={},
        ),
    ):
        # The tools ask again about each guest that changed in the last
        # minutes. In a real cloud those are few, but here all are new.
        for cell in site.databases.cell_paths.values():
            with contextlib.closing(sqlite3.connect(cell)) as db, db:
                db.execute('UPDATE instances SET updated_at = ?', [_LONG_AGO])
        policy.init()
        router = compute.APIRouterV21()

        def application(environ: dict[str, Any], start_response: Any) -> Any:
            path = environ['PATH_INFO']
            if not path.startswith('/v2.1'):
                return site.placement_app(environ, start_response)
            environ['SCRIPT_NAME'] = '/v2.1'
            environ['PATH_INFO'] = path.removeprefix('/v2.1') or '/'
            environ['nova.context'] = context.RequestContext(
                'admin', 'admin', roles=['admin', 'member', 'reader']
            )
            return router(environ, start_response)

        with audit_site.serving(application) as url:
            entry = {
                'auth_type': 'admin_token',
                'auth': {'token': 'admin', 'endpoint': url},
                'compute_endpoint_override': f'{url}/v2.1',
                'placement_endpoint_override': url,
                'has_image': False,
                'has_network': False,
                'has_accelerator': False,
            }
            path = folder / 'clouds.yaml'
            path.write_text(yaml.safe_dump({'clouds': {'bench': entry}}))
            yield str(path)
