"""Run MariaDB and RabbitMQ from the unpacked packages."""

import getpass

import kombu
import pymysql

from integration import layout
from integration import packages
from integration import processes

USR = packages.PREFIX / 'usr'
DATABASES = [
    'keystone',
    'placement',
    'glance',
    'cyborg',
    'nova_api',
    'nova_cell0',
    'nova',
]
# Relative to the data folder, because a socket's path must be short.
_SOCKET = 'mariadb.sock'
_NODE = 'cloud@localhost'


def database_url(name: str) -> str:
    return (
        f'mysql+pymysql://cloud:{layout.password()}@{layout.ADDRESS}:'
        f'{layout.port("mariadb")}/{name}?charset=utf8'
    )


def transport_url() -> str:
    return (
        f'rabbit://cloud:{layout.password()}@{layout.ADDRESS}:'
        f'{layout.port("amqp")}/'
    )


def start_mariadb() -> None:
    options = [
        '--no-defaults',
        f'--basedir={USR}',
        f'--datadir={layout.DATA / "mariadb"}',
        f'--user={getpass.getuser()}',
        '--skip-name-resolve',
        # The data is thrown away, so it need not survive a crash.
        '--innodb-flush-log-at-trx-commit=0',
        '--innodb-flush-method=nosync',
        '--debug-no-sync',
    ]
    libraries = packages.library_path()
    processes.run(
        'mariadb',
        USR / 'bin' / 'mariadb-install-db',
        *options,
        '--skip-test-db',
        LD_LIBRARY_PATH=libraries,
    )
    account = f"cloud@'{layout.ADDRESS}'"
    statements = [
        *(f'CREATE DATABASE {name} CHARACTER SET utf8;' for name in DATABASES),
        f"GRANT ALL ON *.* TO {account} IDENTIFIED BY '{layout.password()}';",
    ]
    script = layout.ETC / 'mariadb.sql'
    script.write_text('\n'.join(statements) + '\n')
    processes.start(
        'mariadb',
        USR / 'sbin' / 'mariadbd',
        *options,
        f'--bind-address={layout.ADDRESS}',
        f'--port={layout.port("mariadb")}',
        f'--socket={_SOCKET}',
        f'--init-file={script}',
        '--max-connections=500',
        LD_LIBRARY_PATH=libraries,
    )
    processes.wait_until('mariadb', _mariadb_answers)


def _mariadb_answers() -> bool:
    try:
        pymysql.connect(
            host=layout.ADDRESS,
            port=layout.port('mariadb'),
            user='cloud',
            password=layout.password(),
        ).close()
    except pymysql.OperationalError:
        return False
    return True


def start_rabbitmq() -> None:
    erlang = USR / 'lib' / 'erlang'
    (programs,) = erlang.glob('erts-*/bin')
    (server,) = USR.glob('lib/rabbitmq/lib/*/sbin/rabbitmq-server')
    libraries = packages.library_path()
    # Left to itself, Erlang starts an epmd that listens everywhere and stays.
    processes.start(
        'epmd',
        programs / 'epmd',
        *('-address', layout.ADDRESS),
        *('-port', layout.port('epmd')),
        LD_LIBRARY_PATH=libraries,
    )
    processes.wait_until('epmd', lambda: layout.listening('epmd'))

    config = layout.ETC / 'rabbitmq.conf'
    config.write_text(
        f'listeners.tcp.1 = {layout.ADDRESS}:{layout.port("amqp")}\n'
        'default_user = cloud\n'
        f'default_pass = {layout.password()}\n'
    )
    port = layout.port('erlang')
    interface = '{' + layout.ADDRESS.replace('.', ',') + '}'
    flags = [
        '-start_epmd false',
        f'-kernel inet_dist_use_interface {interface}',
        # Idle schedulers would otherwise spin.
        '+S 1 +sbwt none +sbwtdcpu none +sbwtdio none',
    ]
    processes.start(
        'rabbitmq',
        server,
        PATH=f'{erlang / "bin"}:{layout.environment()["PATH"]}',
        LD_LIBRARY_PATH=libraries,
        ERL_ROOTDIR=erlang,
        ERL_EPMD_ADDRESS=layout.ADDRESS,
        ERL_EPMD_PORT=layout.port('epmd'),
        ERL_FLAGS=' '.join(flags),
        RABBITMQ_NODENAME=_NODE,
        RABBITMQ_DIST_PORT=port,
        # Unless the node is named from the start, RabbitMQ tries the port on
        # every interface first.
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=f'-sname {_NODE} -kernel '
        f'inet_dist_listen_min {port} inet_dist_listen_max {port}',
        RABBITMQ_CONFIG_FILE=config,
        RABBITMQ_CONF_ENV_FILE=layout.ETC / 'rabbitmq-env.conf',
        RABBITMQ_ADVANCED_CONFIG_FILE=layout.ETC / 'rabbitmq-advanced.config',
        RABBITMQ_ENABLED_PLUGINS_FILE=layout.ETC / 'rabbitmq-plugins',
        RABBITMQ_MNESIA_BASE=layout.DATA / 'rabbitmq',
        RABBITMQ_LOG_BASE=layout.LOGS,
        RABBITMQ_LOGS='-',
    )


def wait_for_rabbitmq() -> None:
    processes.wait_until('rabbitmq', lambda: layout.listening('amqp'))


def consumers(queue: str) -> int:
    """How many workers are taking messages from a queue."""
    with kombu.Connection(transport_url().replace('rabbit', 'amqp', 1)) as bus:
        try:
            declared = bus.default_channel.queue_declare(queue, passive=True)
        except bus.channel_errors:
            return 0
    return declared.consumer_count
