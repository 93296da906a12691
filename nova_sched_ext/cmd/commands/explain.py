"""``nova-sched-ext explain``"""

import argparse
from collections.abc import Iterator
import contextlib
import dataclasses
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import names
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cloud.file import servers
from nova_sched_ext.cmd import arguments
from nova_sched_ext.cmd import selection
from nova_sched_ext.cmd import source
from nova_sched_ext.cmd.printing import explain_report
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.evaluator.room import hypothetical_guest

#: The flag behind each key of a cloud file's request.
_FLAGS = {
    'flavor': '--flavor',
    'image_properties': '--image-property',
    'zone': '--zone',
    'group': '--group',
    'hints': '--hint',
    'count': '--count',
    'project': '--project',
    'volume_backed': '--volume-backed',
    'guest': '--server',
}


def run(args: argparse.Namespace) -> int:
    with _naming_flags():
        request = _request(args)
    with (
        source.simulator(args) as simulator,
        source.as_read(args) as given,
        _naming_flags(),
    ):
        host = None
        if args.host is not None:
            host = selection.node(given.cloud, args.host, '--host').uuid
        explanation = simulator.explain(
            dataclasses.replace(given, requests=()),
            _question(given, request, args),
            host,
        )
    if args.format == 'json':
        output.print_json(
            {
                **dataclasses.asdict(explanation),
                'judged': explanation.judged,
                'read_at': given.cloud.read_at,
                'warnings': simulator.warnings,
            }
        )
    else:
        output.print_lines(explain_report.lines(explanation, args.all_hosts))
    return 0 if explanation.fits else arguments.EXIT_SHORT


@contextlib.contextmanager
def _naming_flags() -> Iterator[None]:
    """Report a mistake in the request under its flag, and not its key."""
    try:
        yield
    except location.Invalid as error:
        if flag := error.place and _FLAGS.get(str(error.place[0])):
            raise errors.Error(f'{flag}: {error.cause}') from None
        raise


def _request(args: argparse.Namespace) -> Any:
    """The flags, checked as a cloud file's request would be."""
    hints: dict[str, list[str]] = {}
    for key, value in args.hint:
        hints.setdefault(key, []).append(value)
    given = {
        **{key: getattr(args, key, None) for key in _FLAGS},
        'zone': (args.zone or '').partition(':')[0] or None,
        'hints': hints,
        'image_properties': dict(args.image_property),
    }
    given = {k: v for k, v in given.items() if v not in (None, False, {})}
    if args.server is None and 'flavor' not in given:
        raise errors.Error('Give --flavor or --server.')
    if args.server is not None and (stray := given.keys() - {'flavor'}):
        raise errors.Error(
            f'{_FLAGS[min(stray)]} does not go with --server, which has its '
            f'own request.'
        )
    return codec.decoder(document.Request)(given)


def _question(
    given: scenario.Scenario, request: Any, args: argparse.Namespace
) -> scenario.Boot | scenario.Change:
    # Guests that the file only declares have no host yet, but can be named.
    residents = [guest for entry in given.residents for guest in entry.guests]
    guests = (*given.cloud.guests, *residents)
    cloud = dataclasses.replace(given.cloud, guests=guests)
    catalog = servers.Catalog(cloud, names.Index('host'))
    if (server := args.server) is None:
        hypothetical_guest.check_project(cloud, args.project)
        boot = catalog.boot(request, ())
        _, host, node, *_ = f'{args.zone or ""}::'.split(':')
        forced = (
            dataclasses.replace(
                guest, forced_host=host or None, forced_node=node or None
            )
            for guest in boot.guests
        )
        return dataclasses.replace(boot, guests=tuple(forced))
    if server.strip().lower() in catalog.guests:
        server = server.lower()
    flavor = request.flavor and catalog.flavors.one(request.flavor, 'flavor')
    uuid = catalog.guests.one(server, 'guest')
    return scenario.Change((), 'migrate', (uuid,), flavor=flavor)
