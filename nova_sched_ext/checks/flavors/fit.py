"""Flavors that no host could hold, even if it were empty."""

from collections.abc import Iterator, Mapping
import contextlib
import dataclasses
import itertools
import json
from typing import Any

from nova_sched_ext.checks import base
from nova_sched_ext.checks.flavors import emptied
from nova_sched_ext.checks.hosts import smt
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.evaluator.verdicts import Stop
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy.smt import ALIAS as ALIAS_TRAIT

FLAVOR_FITS_NOWHERE = base.Problem(
    'flavor-fits-nowhere',
    base.WARNING,
    'flavor',
    'Replace the flavor, or provide a host for it. "nova-sched-ext explain '
    '--flavor" shows what each host lacks.',
)

#: Of the capabilities that nova's filter can read, a snapshot has only these.
_KNOWN_CAPABILITIES = ('cpu_info', 'hypervisor_')
_REFUSALS_SHOWN = 3

#: By code, one refusal and the name of its host.
_Refusals = dict[str, tuple[str, Refusal]]


class FitCheck(base.Check):
    title = 'Fit'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        # A host that could not be read might hold any flavor.
        if cloud.lacks('cell', 'placement') or not cloud.providers:
            return
        judged = list(_judgeable(cloud))
        if not (judged and cloud.hosts):
            return
        with evaluator.opened(emptied.of(cloud)) as asking:
            found = [f for flavor in judged for f in _judge(asking, flavor)]
        if found:
            # The SMT check reports these flavors too, and names the cause
            # better.
            for_smt = {
                finding.subject
                for finding in smt.stranded(cloud)
                if finding.facts['when'] == 'enforcing'
            }
            yield from (f for f in found if f.subject not in for_smt)


def _refusals(asking: evaluator.Evaluator, guest: model.Guest) -> _Refusals:
    """Empty if some host takes the guest."""
    question, nodes = asking.ask(guest), asking.state.nodes
    # Most flavors fit the first host that has room, so that is tried alone.
    likely = list(itertools.compress(nodes, question.hopeful()))[:1]
    for hosts in likely, sorted(nodes, key=lambda uuid: nodes[uuid].name):
        found: _Refusals = {}
        verdicts = question.judge(hosts)
        for uuid in hosts:
            if not isinstance(verdict := verdicts[uuid], Stop):
                return {}
            found.setdefault(verdict.code, (nodes[uuid].name, verdict.refusal))
    return found


def _judgeable(cloud: index.Index) -> Iterator[model.Flavor]:
    """The flavors, without the extra specs that nothing read can judge."""
    products = _products_by_alias(cloud)
    in_use = {
        product
        for guest in cloud.cloud.guests
        if guest.host and devices.PCI_ALIAS in guest.flavor.extra_specs
        for name in devices.alias_names(
            guest.flavor.extra_specs[devices.PCI_ALIAS]
        )
        for product in products.get(name, [None])
    }

    def is_known(key: str, value: str) -> bool:
        scope, _, name = key.partition(':')
        if scope == 'capabilities':
            return name.startswith(_KNOWN_CAPABILITIES)
        if name == ALIAS_TRAIT:
            # The flavors check reports a hook that is off.
            return not cloud.cloud.hook_mismatches
        if key == 'accel:device_profile':
            return not cloud.lacks('cyborg')
        if key != devices.PCI_ALIAS:
            return True
        # Nova lists only a host's free PCI devices. So an empty host's are
        # known only if no guest can be using one of that product.
        names = devices.alias_names(value)
        asked = {p for name in names for p in products.get(name, ())}
        may_be_used = None in in_use or (in_use and asked & {None, *in_use})
        # The scheduler's nova.conf need not have the aliases.
        return bool(products) and not may_be_used

    for flavor in cloud.cloud.flavors:
        try:
            flavors.numa_topology(flavor)
        except flavors.Invalid:
            # The flavors check reports it.
            continue
        specs = {k: v for k, v in flavor.extra_specs.items() if is_known(k, v)}
        yield dataclasses.replace(flavor, extra_specs=specs)


def _products_by_alias(cloud: index.Index) -> dict[str, set[str | None]]:
    """None stands for any product, as in an alias for a resource class."""
    given: Any = cloud.cloud.options.get('pci', {}).get('alias') or []
    products: dict[str, set[str | None]] = {}
    for text in given if isinstance(given, list | tuple) else [given]:
        # It is check-config that reports a malformed alias.
        with contextlib.suppress(
            ValueError, KeyError, TypeError, AttributeError
        ):
            alias = json.loads(text) if isinstance(text, str) else text
            name, product = alias['name'].strip(), alias.get('product_id')
            products.setdefault(name, set()).add(product and product.lower())
    return products


def _judge(
    asking: evaluator.Evaluator, flavor: model.Flavor
) -> Iterator[base.Finding]:
    guest = emptied.guest(flavor)
    refusals = _refusals(asking, guest)
    if not refusals:
        return
    from_volume = bool(flavor.root_gb) and not _refusals(
        asking, dataclasses.replace(guest, volume_backed=True)
    )
    causes = '; '.join(
        f'{code} on {host}{_details(refusal.facts)}'
        for code, (host, refusal) in sorted(refusals.items())[:_REFUSALS_SHOWN]
    )
    unless = ', unless it boots from a volume' if from_volume else ''
    yield FLAVOR_FITS_NOWHERE.at(
        flavor.name,
        f'No host could hold it, even an empty one{unless}: {causes}.',
        refusals=sorted(refusals),
        fits_from_volume=from_volume,
    )


def _details(facts: Mapping[str, object]) -> str:
    text = ', '.join(f'{name} {value}' for name, value in facts.items())
    return f' ({text})' if text else ''
