"""The live reader: what it keeps, what it costs, and what is down."""

import dataclasses
import json
import socket
import sqlite3
from unittest import mock

from keystoneauth1 import fixture as ksa_fixture
from keystoneauth1 import loading
from oslo_config import fixture as config_fixture
import pytest
import sqlalchemy

from benchmarks import audit_site
from nova_sched_ext.cloud import cyborg
from nova_sched_ext.cloud import db
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.db import cell_db
from nova_sched_ext.cloud.db import config
from nova_sched_ext.cloud.db import services as live_services
from nova_sched_ext.cmd import status
from nova_sched_ext.simulator.embedded import services
from tests import clouds
from tests.clouds import command
from tests.clouds import uuid_of


def by_uuid(records):
    return {record.uuid: record for record in records}


def execute(path, statement, *values):
    connection = sqlite3.connect(path)
    with connection:
        connection.execute(statement, values)
    connection.close()


def test_what_was_loaded_is_read_back():
    plan = clouds.healthy()
    source = {plan.hosts['ok2'].uuid: {'VCPU': 2}}
    move = model.Migration(
        uuid_of('move'), 'live-migration', 'running', 'ok2', 'ok3', source
    )
    plan.guest('moving', 'ok3', migration=move, task_state='migrating')
    pool = model.Provider(
        uuid_of('pool'),
        'pool',
        uuid_of('pool'),
        traits=frozenset({'MISC_SHARES_VIA_AGGREGATE'}),
        inventories={'DISK_GB': model.Inventory(100, 10, 1.5, 2, 50, 2)},
        aggregates=frozenset({uuid_of('only-in-placement')}),
    )
    plan.providers['pool'] = pool
    plan.change_provider(
        'ok3', aggregates=plan.providers['ok3'].aggregates | pool.aggregates
    )
    leaked = {uuid_of('leak'): {pool.uuid: {'DISK_GB': 4}}}
    groups = tuple(
        dataclasses.replace(g, project_id='project') for g in plan.groups
    )
    given = dataclasses.replace(
        plan.cloud(), other_allocations=leaked, groups=groups
    )
    with services.running(given):
        read = db.read()
    assert read.gaps == ()
    assert read.other_allocations == leaked
    for part in ('providers', 'aggregates', 'groups'):
        assert by_uuid(getattr(read, part)) == by_uuid(getattr(given, part))
    for guest in read.guests:
        flavor = dataclasses.replace(guest.flavor, flavorid=None)
        guest = dataclasses.replace(guest, flavor=flavor)
        assert guest == by_uuid(given.guests)[guest.uuid]
    assert len(read.guests) == len(given.guests)
    assert {h.uuid: h.numa_cells for h in read.hosts} == {
        h.uuid: h.numa_cells for h in given.hosts
    }


def test_calls_do_not_grow_with_guests():
    def calls(guests):
        plan = clouds.Plan()
        plan.modern('host')
        for number in range(guests):
            plan.guest(f'guest{number}', 'host')
        urls = []
        with plan.running() as site:
            site.listeners.append(lambda request, _: urls.append(request.url))
            assert len(db.read().guests) == guests
        return sorted(urls)

    assert calls(1) == calls(520)


def test_guest_that_arrives_during_the_read_is_not_undercounted():
    plan = clouds.Plan()
    plan.modern('host')
    with plan.running() as site:
        plan.guest('late', 'host')
        (late,) = plan.guests

        def arrive(request, response):
            if request.url.endswith('/allocations'):
                site.listeners.clear()
                site.databases.add_guests([late])
                site.placement.put(
                    f'/allocations/{late.uuid}',
                    {
                        'allocations': {
                            uuid: {'resources': held}
                            for uuid, held in late.allocations.items()
                        },
                        'project_id': 'p',
                        'user_id': 'u',
                    },
                    version='1.12',
                )

        site.listeners.append(arrive)
        (read,) = db.read().guests
    assert read.allocations == late.allocations


def test_rows_that_do_not_count():
    plan = clouds.Plan()
    plan.modern('host')
    for name in ('deleted', 'hidden', 'moved', 'port'):
        plan.guest(name, 'host')
    with plan.running() as site:
        cell = site.databases.cell_paths['cell1']
        for column in ('deleted', 'hidden'):
            statement = f'UPDATE instances SET {column} = 1 WHERE uuid = ?'
            execute(cell, statement, uuid_of(column))
        for state in ('running', 'completed'):
            execute(
                cell,
                'INSERT INTO migrations (uuid, instance_uuid, status, deleted)'
                ' VALUES (?, ?, ?, 0)',
                *(uuid_of(state), uuid_of('moved'), state),
            )
        execute(
            cell,
            'INSERT OR REPLACE INTO instance_info_caches '
            '(instance_uuid, network_info) VALUES (?, ?)',
            uuid_of('port'),
            json.dumps([{'vnic_type': 'accelerator-direct'}]),
        )
        guests = {guest.name: guest for guest in db.read().guests}
    assert set(guests) == {'moved', 'port'}
    assert guests['moved'].migration is None
    assert guests['port'].accelerated_ports


def test_down_cell_fails_by_name_and_the_rest_is_judged(tmp_path):
    plan = clouds.Plan()
    plan.host('legacy')
    plan.guest('short', 'legacy', {'VCPU': 2}, pins=(0, 1), emulator=(2,))
    plan.modern('lost', cell='east')
    plan.flavor('maybe', clouds.REQUIRE)
    with plan.running() as site:
        execute(
            site.databases.api_path,
            'UPDATE cell_mappings SET database_connection = ? WHERE name = ?',
            f'sqlite:///{tmp_path}/missing/east.sqlite',
            'east',
        )
        audit = command('audit', '--format', 'json')
        check = command('upgrade', 'check', program=status)
        healed = command('heal', '--apply', '--format', 'json')
        refused = command('snapshot', tmp_path / 'cloud.yaml')
        assert not (tmp_path / 'cloud.yaml').exists()
        again = command('audit', '--format', 'json')
        command('snapshot', '--allow-partial', tmp_path / 'cloud.yaml')
    assert audit.status == 3
    assert {(f['code'], f['subject']) for f in audit.json['findings']} == {
        ('cell-down', 'east'),
        ('legacy-host', 'legacy'),
        ('cpus-undercounted', uuid_of('short')),
    }
    assert audit.json['checks']['cpus'] == 'failure'
    assert audit.json['checks']['owners'] == 'success'
    assert (check.status, 'cell-down: east' in check.out) == (2, True)
    assert [c['status'] for c in healed.json['changes']] == ['done']
    for outcome in (healed, refused):
        assert (outcome.status, 'Cell east' in outcome.err) == (1, True)
    saved = command(
        'audit', '--format', 'json', '--snapshot', tmp_path / 'cloud.yaml'
    )
    for part in ('checks', 'findings'):
        assert saved.json[part] == again.json[part]


@pytest.mark.parametrize('failing', ['/', '/allocations'])
def test_placement_down(failing):
    with clouds.faulty().running() as site:

        def fail(request, response):
            if request.url.endswith(failing):
                raise ConnectionError('no route to http://admin:hunter2@x/')

        site.listeners.append(fail)
        audit = command('audit', '--format', 'json')
        healed = command('heal', '--apply')
    by_check = {}
    for finding in audit.json['findings']:
        by_check.setdefault(finding['check'], set()).add(finding['code'])
    down = {'placement-unavailable'}
    assert by_check['owners'] == by_check['smt'] == down
    assert by_check['cpus'] >= down | {'legacy-host', 'cpu-pinned-twice'}
    assert 'cpus-undercounted' not in by_check['cpus']
    assert by_check['flavors'] & down == set()
    assert (healed.status, 'Placement' in healed.err) == (1, True)
    assert 'hunter2' not in audit.out + healed.err


def test_no_check_needs_cell0():
    with clouds.healthy().running() as site:
        execute(site.databases.cell_paths['cell0'], 'DROP TABLE services')
        audit = command('audit')
    assert (audit.status, 'cell0' in audit.err) == (0, True)


def test_api_database_down():
    with clouds.healthy().running() as site:
        execute(site.databases.api_path, 'DROP TABLE cell_mappings')
        audit = command('audit', '--format', 'json')
    assert audit.status == 1
    assert set(audit.json['checks'].values()) == {'failure'}
    assert {f['code'] for f in audit.json['findings']} == {'api-database-down'}


def test_silent_database_is_given_up_on():
    with socket.create_server(('127.0.0.1', 0)) as server:

        def connect():
            with socket.create_connection(server.getsockname()) as client:
                client.recv(1)

        engine = sqlalchemy.create_engine('sqlite://', creator=connect)
        with (
            mock.patch.object(cell_db, 'CONNECT_SECONDS', 0.05),
            pytest.raises(TimeoutError),
        ):
            cell_db.await_answer(engine)


@pytest.mark.parametrize('state', ['200 OK', '503 Service Unavailable'])
def test_cyborg(state):
    plan = clouds.Plan()
    plan.modern('host')
    device = plan.device('host', '_renamed', holds='FPGA')
    groups = [{'resources:FPGA': '1'}]
    replies = {
        '/v2/deployables': {'deployables': [{'rp_uuid': uuid_of(device)}]},
        '/v2/device_profiles': {
            'device_profiles': [{'name': 'fpga', 'groups': groups}]
        },
    }

    def cyborg(environ, start_response):
        reply = replies.get(environ['PATH_INFO'])
        start_response(state if reply else '404 Not Found', [])
        return [json.dumps(reply).encode()]

    with plan.running(), audit_site.serving(cyborg) as url:
        config.CONF.set_override('endpoint_override', url, 'cyborg')
        try:
            cloud, tagged = db.read(), command('tag', '--format', 'json')
        finally:
            config.CONF.clear_override('endpoint_override', 'cyborg')
    (step,) = tagged.json['changes']
    if state == '200 OK':
        assert cloud.gaps == ()
        assert cloud.device_profiles == {'fpga': tuple(groups)}
        assert step['evidence'] == ["Cyborg's API lists it"]
    else:
        assert [gap.kind for gap in cloud.gaps] == ['cyborg']
        assert (step['status'], 'Cyborg' in tagged.err) == ('skipped', True)
        assert (tagged.status, len(tagged.json['unread'])) == (1, 1)


@pytest.mark.parametrize('own', [False, True])
def test_cyborg_takes_what_it_lacks_from_placement(own, requests_mock):
    token = ksa_fixture.V3Token()
    service = token.add_service('accelerator')
    for region in ('east', 'north', 'west'):
        url = f'https://{region}.test/v2'
        service.add_standard_endpoints(internal=url, region=region)
        requests_mock.get(f'{url}/deployables', json={'deployables': []})
        profiles = [{'name': region, 'groups': []}]
        requests_mock.get(
            f'{url}/device_profiles', json={'device_profiles': profiles}
        )
    requests_mock.post(
        'https://keystone.test/v3/auth/tokens',
        json=token,
        headers={'X-Subject-Token': 'token'},
    )
    with config_fixture.Config(config.CONF) as options:
        options.register_opts(
            loading.get_auth_plugin_conf_options('v3password'), 'placement'
        )
        options.config(
            group='placement',
            auth_type='v3password',
            auth_url='https://keystone.test/v3',
            user_id='nova',
            cafile='/keystone-ca.pem',
            region_name='north',
        )
        if own:
            options.config(
                group='cyborg', cafile='/cyborg-ca.pem', region_name='west'
            )
        profiles = cyborg.read(live_services.cyborg_adapter()).profiles
    login, *others = requests_mock.request_history
    assert list(profiles) == ['west' if own else 'north']
    assert login.verify == '/keystone-ca.pem'
    assert {request.verify for request in others} == {
        '/cyborg-ca.pem' if own else '/keystone-ca.pem'
    }


def test_guests_that_come_and_go_during_the_read_are_no_leaks():
    plan = clouds.Plan()
    plan.modern('host')
    held = {plan.hosts['host'].uuid: {'VCPU': 1}}
    leaked, going, coming = map(uuid_of, ('leaked', 'going', 'coming'))
    given = dataclasses.replace(
        plan.cloud(),
        other_allocations=dict.fromkeys((leaked, going, coming), held),
    )
    with services.running(given) as site:
        execute(
            site.databases.api_path,
            'INSERT INTO build_requests (instance_uuid, project_id) '
            'VALUES (?, ?)',
            *(coming, 'project'),
        )

        def leave(request, response):
            if request.url.endswith('/allocations'):
                site.listeners.clear()
                site.placement.delete(f'/allocations/{going}')

        site.listeners.append(leave)
        assert db.read().other_allocations == {leaked: held}


def test_an_unset_load_multiplier_stays_unset():
    name = 'load_spread_weight_multiplier'
    assert name not in clouds.Plan().read().options['nova_sched_ext']
    given = clouds.Plan(nova_sched_ext={name: 1000})
    assert given.read().options['nova_sched_ext'][name] == 1000
