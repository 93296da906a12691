"""An embedded cloud as the real commands see one: a nova.conf and a port."""

from collections.abc import Callable, Iterator
import contextlib
import pathlib
import socketserver
import threading
from typing import Any
from wsgiref import simple_server

from nova_sched_ext.simulator.embedded import sqlite

_NOVA_CONF = """\
[DEFAULT]
service_down_time = 86400

[api_database]
connection = {api_database}

[placement]
auth_type = admin_token
token = admin
endpoint = {placement}
endpoint_override = {placement}

[filter_scheduler]
available_filters = nova.scheduler.filters.all_filters
available_filters = nova_sched_ext.filters.all_filters
enabled_filters = ComputeFilter,CPUAccountingFilter,SMTPolicyFilter,\
ProviderOwnerFilter,OvercommitFilter,SpreadConstraintFilter,\
FastNUMATopologyFilter
weight_classes = nova.scheduler.weights.all_weighers,\
nova_sched_ext.weights.all_weighers

[workarounds]
disable_fallback_pcpu_query = true
"""


class _Server(simple_server.WSGIServer):
    request_queue_size = 64

    def server_bind(self) -> None:
        # The inherited one looks the address up in the DNS.
        socketserver.TCPServer.server_bind(self)
        self.server_name, self.server_port = self.server_address
        self.setup_environ()


class _QuietHandler(simple_server.WSGIRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass


@contextlib.contextmanager
def serving(application: Callable[..., Any]) -> Iterator[str]:
    """Serve a WSGI application on loopback, one request at a time."""
    with simple_server.make_server(
        '127.0.0.1', 0, application, _Server, _QuietHandler
    ) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield f'http://127.0.0.1:{server.server_port}'
        finally:
            server.shutdown()
            thread.join()


def write_nova_conf(
    directory: str, embedded: Any, placement_url: str
) -> pathlib.Path:
    path = pathlib.Path(directory, 'nova.conf')
    path.write_text(
        _NOVA_CONF.format(
            api_database=sqlite.url(embedded.databases.api_path),
            placement=placement_url,
        )
    )
    return path
