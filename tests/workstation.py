"""The one-process cloud as a workstation sees it, through clouds.yaml.

Nova and Placement are real. Keystone is a stand-in that gives a catalog, and
the APIs of Glance, Cinder and Neutron are stand-ins over nova's fixtures.
"""

import pathlib
from unittest import mock
import uuid

import fixtures
from keystoneauth1 import fixture as ksa_fixture
from nova import context
from nova import exception
from nova import objects
from nova.db.main import api as main_db
import webob
import webob.dec
from wsgi_intercept import interceptor
import yaml

from nova_sched_ext.cloud import db
from nova_sched_ext.cloud.api import reader
from nova_sched_ext.cloud.api import session
from nova_sched_ext.cloud.db import cell_db
from tests import clouds
from tests.functional import base

PASSWORD = 'hunter2'
_PAGE = 10
_ROLES = {'admin': 'reader,member,admin', 'demo': 'reader,member'}


class Cloud(base.Cloud):
    REGIONS = (None,)

    def setUp(self):
        super().setUp()
        #: Each sees a request to nova, and may answer in its place.
        self.listeners = []
        #: The image properties that Cinder shows, by a bootable volume's ID.
        self.bootable = {}
        self.folder = pathlib.Path(self.useFixture(fixtures.TempDir()).path)
        self._url = f'http://{uuid.uuid4()}'
        door = interceptor.RequestsInterceptor(
            lambda: self._serve, url=self._url
        )
        door.install_intercept()
        self.addCleanup(door.uninstall_intercept)
        # Nova's fixture mocks the call by which the SDK finds Neutron.
        self.stub(
            'openstack.config.cloud_region.CloudRegion'
            '._get_hardcoded_endpoint',
            lambda *args: f'{self._url}/network/v2.0',
        )
        self.clouds_yaml = self.folder / 'clouds.yaml'
        entries = {user: self.entry(user) for user in _ROLES}
        self.clouds_yaml.write_text(yaml.safe_dump({'clouds': entries}))
        self.set_variable('OS_CLIENT_CONFIG_FILE', str(self.clouds_yaml))

    def set_variable(self, name, value):
        self.useFixture(fixtures.EnvironmentVariable(name, value))

    def entry(self, user):
        return {
            'auth_type': 'v3password',
            'auth': {
                'auth_url': f'{self._url}/identity/v3',
                'user_id': user,
                'password': PASSWORD,
                'project_id': 'operators',
            },
        }

    @webob.dec.wsgify
    def _serve(self, request):
        return getattr(self, f'_{request.path_info_pop()}')(request)

    def _nowhere(self, request):
        return webob.Response(status=404)

    def _identity(self, request):
        user = request.json['auth']['identity']['password']['user']
        if user['password'] != PASSWORD:
            return webob.Response(status=401)
        nowhere = f'{self._url}/nowhere'
        token = ksa_fixture.V3Token(project_id='operators')
        for kind, url in (
            ('block-storage', f'{self._url}/volume/v3'),
            ('compute', f'{self._url}/compute/v2.1'),
            ('image', f'{self._url}/image/v2'),
            ('network', f'{self._url}/network'),
            ('placement', self.placement.fixture.endpoint),
        ):
            service = token.add_service(kind)
            for region in self.REGIONS:
                # Only the last region's services exist.
                there = url if region == self.REGIONS[-1] else nowhere
                service.add_standard_endpoints(public=there, region=region)
        response = webob.Response(json=token)
        # Placement's fixture takes the token "admin".
        response.headers['X-Subject-Token'] = user['id']
        return response

    def _compute(self, request):
        if user := request.headers.get('X-Auth-Token'):
            request.headers['X-Auth-User'] = user
            request.headers['X-Auth-Project-Id'] = 'operators'
            request.headers['X-Roles'] = _ROLES[user]
        for listener in list(self.listeners):
            if (answer := listener(request)) is not None:
                return answer
        return request.get_response(self.api_fixture.app())

    def _image(self, request):
        try:
            image = self.glance.show(None, request.path.rpartition('/')[2])
        except exception.ImageNotFound:
            return webob.Response(status=404)
        shown = {key: image[key] for key in ('disk_format', 'min_ram')}
        return webob.Response(json={**image['properties'], **shown})

    def _volume(self, request):
        if not request.path.endswith('/volumes/detail'):
            link = {'rel': 'self', 'href': f'{self._url}/volume/v3/'}
            version = {'id': 'v3.0', 'status': 'CURRENT', 'links': [link]}
            return webob.Response(json={'versions': [version]})
        volumes = [
            {'id': volume, 'attachments': [], 'volume_image_metadata': image}
            for volume, image in self.bootable.items()
        ]
        return webob.Response(json={'volumes': volumes})

    def _network(self, request):
        kind = request.path.rpartition('/')[2]
        client = self.neutron._get_client(None, admin=True)
        listed = getattr(client, f'list_{kind}')()[kind]
        # As with Neutron's pagination_max_limit.
        listed.sort(key=lambda item: item['id'])
        rest = [i for i in listed if i['id'] > request.GET.get('marker', '')]
        links = [{'rel': 'next'}] if rest[_PAGE:] else []
        return webob.Response(
            json={kind: rest[:_PAGE], f'{kind}_links': links}
        )

    def from_databases(self):
        def engine(cell):
            # The fixture's databases are not at their mappings' URLs.
            admin = context.get_admin_context()
            with context.target_cell(
                admin, self.cell_mappings[cell.name]
            ) as c:
                return main_db.get_engine(context=c)

        with (
            mock.patch.object(cell_db.Cell, '_engine', property(engine)),
            mock.patch.object(cell_db, 'await_answer'),
        ):
            return db.read()

    def from_apis(self):
        return reader.Reader(session.Session('admin')).read()

    def command(self, *argv, cloud='admin'):
        return clouds.command(*argv, '--os-cloud', cloud)


def attach_share(server):
    """Write the row that nova keeps of an attached Manila share."""
    objects.ShareMapping(
        context.get_admin_context(),
        uuid=str(uuid.uuid4()),
        instance_uuid=server,
        share_id=str(uuid.uuid4()),
        status='active',
        tag='data',
        export_location='192.0.2.1:/data',
        share_proto='NFS',
    ).create()
