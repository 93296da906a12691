"""Puts the guests of a file's ``guests`` on their hosts, as nova would."""

from collections.abc import Iterator, Set
import dataclasses
from typing import Any

from nova.scheduler import utils as scheduler_utils
import os_resource_classes as orc

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator import resource_claim
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import options
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.model import Owner
from nova_sched_ext.policy import ownership
from nova_sched_ext.progress import Progress

#: The service that must own the provider, the class, the amount, the traits.
_Need = tuple[Owner, str, int, Set[str]]


def settle(given: scenario.Scenario, progress: Progress) -> scenario.Scenario:
    """The scenario with its residents in its cloud. Raises Invalid."""
    if not given.residents:
        return given
    cloud = given.cloud
    state = State(cloud)
    total = sum(len(entry.guests) for entry in given.residents)
    with options.applied(cloud):
        for entry in given.residents:
            try:
                for _ in _settle(entry, state):
                    done = len(state.guests) - len(cloud.guests)
                    progress('Placing existing guests', done, total)
            except location.Invalid as error:
                raise error.under(*entry.place) from None
    return dataclasses.replace(given, cloud=state.current(), residents=())


def _settle(entry: scenario.Residents, state: State) -> Iterator[None]:
    """Yields after each guest."""
    spec = specs.build(entry.guests[0], state.cloud.device_profiles)
    needs = {pcpu: list(_needs(spec, pcpu)) for pcpu in (True, False)}
    # Equal hosts fill up equally, and a fit takes milliseconds.
    claims: dict[Any, resource_claim.Claim] = {}
    for guest in entry.guests:
        host = state.host_of(guest)
        assert host
        has_pcpu = state.inventory(host.uuid, orc.PCPU) is not None
        hardware = host.numa_cells, repr(host.pci_pools)
        try:
            allocations = _allocate(needs[has_pcpu], host, state)
            if hardware not in claims:
                claims[hardware] = resource_claim.fit(host, spec)
        except resource_claim.Refused as refused:
            raise location.Invalid(
                f'{guest.name} cannot be on {host.name}: {refused}'
            ) from None
        cells, pools = claims[hardware]
        state.place(
            dataclasses.replace(
                guest, numa_cells=cells, allocations=allocations
            ),
            pools,
        )
        yield


def _needs(spec: Any, has_pcpu: bool) -> Iterator[_Need]:
    """On a host without PCPU, a pinned guest holds what nova falls back to."""
    request = scheduler_utils.ResourceRequest.from_request_spec(spec, has_pcpu)
    amounts = request.merged_resources()
    for group in spec.requested_resources:
        of_port = group.requester_id.startswith(specs.PORT_PREFIX)
        if of_port or group.requester_id.startswith(specs.PROFILE_PREFIX):
            for name, amount in group.resources.items():
                amounts[name] -= amount
                if of_port:
                    yield Owner.NOVA, name, amount, group.required_traits
                else:
                    yield Owner.CYBORG, name, amount, set()
    for name, amount in amounts.items():
        if amount:
            yield Owner.NOVA, name, amount, set()


def _allocate(
    needs: list[_Need], host: model.Host, state: State
) -> model.Allocations:
    allocations: dict[str, dict[str, int]] = {}
    for owner, name, amount, traits in needs:
        for provider in state.serving(host.uuid):
            held = allocations.get(provider.uuid, {})
            total = held.get(name, 0) + amount
            if (
                traits <= provider.traits
                and total <= state.free(provider.uuid, name)
                and not (
                    provider.parent
                    and devices.owner_of(state, provider)
                    is ownership.rival(owner)
                )
            ):
                allocations[provider.uuid] = {**held, name: total}
                break
        else:
            raise resource_claim.Refused(
                f'the host has no room for {amount} {name}'
            )
    return allocations
