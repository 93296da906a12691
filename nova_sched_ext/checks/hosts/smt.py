"""Guests and flavors whose thread policy the hosts do not honour."""

from collections.abc import Iterator
from typing import NamedTuple

from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import conversion
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.cloud.analysis import threads
from nova_sched_ext.evaluator.to_nova import flavors
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import empty_host
from nova_sched_ext.policy import smt

_MIGRATE = 'Move the server with "nova-sched-ext plan mend", or resize it.'
SMT_FORBIDDEN = base.Problem(
    reasons.SMT_FORBIDDEN, base.WARNING, 'server', _MIGRATE
)
SMT_REQUIRED = base.Problem(
    reasons.SMT_REQUIRED, base.WARNING, 'server', _MIGRATE
)
FLAVOR_STRANDED = base.Problem(
    'flavor-stranded',
    base.WARNING,
    'flavor',
    'Provide a host with enough dedicated CPUs and the right SMT setting, or '
    'replace the flavor.',
)
SMT_TRAIT_MISMATCH = base.Problem(
    'smt-trait-mismatch',
    base.WARNING,
    'host',
    'Put whole cores in the CPU sets, and correct the trait: "nova-sched-ext '
    'tag --apply" sets a custom one.',
)


class _Offer(NamedTuple):
    """What a host offers to pinned guests. Equal hosts are judged once."""

    trait: bool
    threads: bool | None
    cells: tuple[empty_host.Cell, ...]
    #: The NUMA nodes of a legacy host, once it has the proposed CPU sets.
    converted_cells: tuple[empty_host.Cell, ...]


class SMTCheck(base.Check):
    title = 'SMT'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        if cloud.lacks('placement'):
            return
        for host in cloud.hypervisors:
            # A host's traits are on its provider.
            if host.uuid in cloud.providers:
                yield from _trait_mismatch(cloud, host)
                for guest in cloud.guests_on(host):
                    if not guests.in_flux(guest):
                        yield from _broken_policy(cloud, guest, host)
        yield from stranded(cloud)


def stranded(cloud: index.Index) -> Iterator[base.Finding]:
    # A host in a cell that is down might take any flavor.
    if cloud.hosts and not cloud.lacks('cell'):
        offers = {_offer(cloud, host) for host in cloud.hosts}
        for flavor in cloud.cloud.flavors:
            yield from _stranded(cloud, flavor, offers)


def _trait_mismatch(
    cloud: index.Index, host: model.Host
) -> Iterator[base.Finding]:
    trait = cloud.smt_trait in cloud.traits_of(host)
    siblings = threads.has_threads(host)
    if siblings is not None and trait != siblings:
        yield SMT_TRAIT_MISMATCH.at(
            host.name,
            f'It {"has" if trait else "lacks"} {cloud.smt_trait}, but its '
            f'CPU sets hold {"no " if trait else ""}sibling threads, so it '
            'takes neither isolate nor require guests.',
            smt_trait=trait,
            sibling_threads=siblings,
        )


def _broken_policy(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Iterator[base.Finding]:
    refusal = threads.judge_guest(cloud, guest, host)
    if not refusal:
        return
    if refusal.code == reasons.SMT_FORBIDDEN:
        problem, text = SMT_FORBIDDEN, 'forbids SMT, and {} has it'
    else:
        problem, text = SMT_REQUIRED, 'requires SMT, and {} lacks it'
    yield problem.at(
        guest.uuid,
        f'It {text.format(host.name)}. It keeps running, but its next move '
        'needs another kind of host.',
        host=host.name,
        **refusal.facts,
    )


def _offer(cloud: index.Index, host: model.Host) -> _Offer:
    now = later = tuple(
        empty_host.Cell(cell.cpuset, cell.pcpuset, cell.siblings)
        for cell in host.numa_cells
    )
    if cpu.is_legacy(host.numa_cells):
        dedicated = conversion.propose(cloud, host).dedicated
        later = tuple(c._replace(pcpuset=c.pcpuset & dedicated) for c in now)
    trait = cloud.smt_trait in cloud.traits_of(host)
    return _Offer(trait, threads.has_threads(host), now, later)


def _stranded(
    cloud: index.Index, flavor: model.Flavor, offers: set[_Offer]
) -> Iterator[base.Finding]:
    try:
        demand = flavors.cpu_demand(flavor)
    except flavors.Invalid:
        # The flavors check reports it.
        return
    cells = flavors.numa_nodes(flavor)
    asked = dict(guests.requested(flavor.extra_specs, 'trait'))
    by_trait = guests.smt_by_trait(asked, cloud.smt_trait)
    wanted = smt.wants_smt(by_trait or demand.thread_policy)
    cpus = demand.pinned_vcpus + demand.emulator_isolated
    suitable = [
        offer
        for offer in offers
        if empty_host.may_pin(offer.cells, cells)
        and not threads.judge(
            demand.thread_policy, by_trait, offer.trait, offer.threads
        )
    ]
    needs = {True: ' with SMT', False: ' without SMT', None: ''}[wanted]
    if cpus:
        needs += f' that can pin {cpus} CPUs'
    if not suitable and wanted is not None:
        yield FLAVOR_STRANDED.at(
            flavor.name,
            f'Once the plugin enforces, it needs a host{needs}, and there '
            'is none.',
            when='enforcing',
        )
    elif suitable and not any(
        empty_host.may_pin(o.converted_cells, cells) for o in suitable
    ):
        yield FLAVOR_STRANDED.at(
            flavor.name,
            f'It needs a host{needs}, and none is left once the legacy '
            'hosts have the proposed CPU sets.',
            when='converted',
        )
