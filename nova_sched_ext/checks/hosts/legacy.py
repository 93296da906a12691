"""What to tell the operator of a legacy host."""

from collections.abc import Iterator
import dataclasses

from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import problems
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import conversion
from nova_sched_ext.cloud.file import scalars


def finding(
    cloud: index.Index, host: model.Host, names: base.Names
) -> base.Finding:
    proposal = conversion.propose(cloud, host)
    sets = {
        'cpu_dedicated_set': scalars.format_cpu_set(proposal.dedicated),
        'cpu_shared_set': scalars.format_cpu_set(proposal.shared),
    }
    lines = ' and '.join(f'{k} = {cpus}' for k, cpus in sets.items() if cpus)
    reserved = conversion.vcpu_inventory(cloud, host).reserved
    problem = problems.LEGACY_HOST
    if proposal.must_move:
        problem = dataclasses.replace(
            problem, remedy=f'{problems.MEND} {problem.remedy}'
        )
    return problem.at(
        host.name,
        ' '.join(_sentences(proposal, lines, reserved, names)),
        **{name: cpus or None for name, cpus in sets.items()},
        must_move=list(proposal.must_move),
        must_release=list(proposal.must_release),
        moving=list(proposal.moving),
        reserved_host_cpus=reserved,
        spare_pcpus=proposal.spare_pcpus,
    )


def _sentences(
    proposal: conversion.Proposal, sets: str, reserved: int, names: base.Names
) -> Iterator[str]:
    def each(uuids: tuple[str, ...]) -> str:
        return ', '.join(map(names.server, uuids))

    yield 'It offers the same CPUs to pinned and floating guests.'
    if proposal.moving:
        yield (
            'It holds CPUs for the unfinished move of '
            f'{names.servers(proposal.moving)}; confirming or reverting that '
            'may allow better sets.'
        )
    if proposal.must_release:
        yield (
            'First release the leaked allocation of '
            f'{each(proposal.must_release)}.'
        )
    if proposal.must_move:
        yield f'First move {each(proposal.must_move)}. The other guests fit'
    else:
        yield 'Its guests fit'
    yield f'{sets}.'
    if reserved:
        left = scalars.format_cpu_set(proposal.for_host) or 'no CPU'
        yield (
            f'Nova refuses its reserved_host_cpus = {reserved} beside the '
            f'sets, which leave {left} to the host instead.'
        )
    if not proposal.spare_pcpus:
        yield (
            'No PCPU is spare, so it would take no new pinned guest unless '
            'you dedicate more CPUs.'
        )
