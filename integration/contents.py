"""What an administrator puts into a new cloud, through its APIs."""

import collections

from openstack.config import loader
from openstack.connection import Connection

from integration import layout

IMAGE = 'blank'
DEVICE_PROFILE = 'fake-device'
CYBORG_PROVIDER = f'{layout.CYBORG_HOST}_FakeDevice'
PINNED = {'hw:cpu_policy': 'dedicated'}
#: vCPUs and extra specs, by name.
FLAVORS = {
    'small': (1, {}),
    'large': (8, {}),
    'pinned': (2, PINNED),
    'isolated': (2, {**PINNED, 'hw:cpu_thread_policy': 'isolate'}),
    'emulator': (2, {**PINNED, 'hw:emulator_threads_policy': 'isolate'}),
    'siblings': (2, {**PINNED, 'hw:cpu_thread_policy': 'require'}),
    'smt': (1, {'trait:COMPUTE_SMT': 'required'}),
    'no-smt': (1, {'trait:COMPUTE_SMT': 'forbidden'}),
    'vgpu': (1, {'resources:VGPU': '1'}),
    'fpga': (1, {'resources:FPGA': '1'}),
    'accelerated': (1, {'accel:device_profile': DEVICE_PROFILE}),
}


def connect(user: str) -> Connection:
    clouds = loader.OpenStackConfig(
        config_files=[str(layout.CLOUDS_YAML)], load_envvars=False
    )
    return Connection(config=clouds.get_one(user))


def register_services() -> None:
    identity = connect('admin').identity
    for name, (kind, _) in layout.APIS.items():
        if name == 'keystone':
            continue
        service = identity.create_service(name=name, type=kind)
        for interface in ('public', 'internal'):
            identity.create_endpoint(
                service_id=service.id,
                interface=interface,
                region_id=layout.REGION,
                url=layout.url(name),
            )
    for name, roles in (
        ('service', ['admin', 'service']),
        ('demo', ['member']),
    ):
        project = identity.create_project(name=name, domain_id='default')
        user = identity.create_user(
            name=name, password=layout.password(), domain_id='default'
        )
        for role in roles:
            identity.assign_project_role_to_user(
                project, user, identity.find_role(role)
            )


def has_inventory(admin: Connection, name: str) -> bool:
    return any(
        list(admin.placement.resource_provider_inventories(provider))
        for provider in admin.placement.resource_providers(name=name)
    )


def populate() -> None:
    admin = connect('admin')
    aggregates = collections.defaultdict(list)
    for name, host in layout.HOSTS.items():
        aggregates['availability_zone', host.zone].append(name)
        aggregates['failure_domain', host.rack].append(name)
    for (key, value), hosts in aggregates.items():
        add_aggregate(admin, key, value, hosts)

    admin.accelerator.create_device_profile(
        name=DEVICE_PROFILE, groups=[{'resources:FPGA': '1'}]
    )
    add_flavors(admin, FLAVORS, 512)
    add_image(admin, IMAGE, bytes(4096))


def add_aggregate(
    admin: Connection, key: str, value: str, hosts: list[str]
) -> None:
    aggregate = admin.compute.create_aggregate(name=value)
    admin.compute.set_aggregate_metadata(aggregate, {key: value})
    for name in hosts:
        admin.compute.add_host_to_aggregate(aggregate, name)


def add_flavors(admin: Connection, flavors: dict, memory_mb: int) -> None:
    for name, (vcpus, specs) in flavors.items():
        flavor = admin.compute.create_flavor(
            id=name, name=name, vcpus=vcpus, ram=memory_mb, disk=1
        )
        if specs:
            admin.compute.create_flavor_extra_specs(flavor, specs)


def add_image(admin: Connection, name: str, data: bytes) -> None:
    admin.image.create_image(
        name,
        data=data,
        disk_format='raw',
        container_format='bare',
        visibility='public',
    )
