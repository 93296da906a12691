"""Devices that nova and Cyborg could take from each other."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import os_traits

from nova_sched_ext import reasons
from nova_sched_ext.checks import base
from nova_sched_ext.checks.hosts import mdev_classes
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.model import Owner
from nova_sched_ext.policy import ownership

OWNER_MISSING = base.Problem(
    reasons.OWNER_MISSING,
    base.WARNING,
    'provider',
    'Run "nova-sched-ext tag --apply", and tag by hand what it cannot prove.',
)
OWNER_CONFLICT = base.Problem(
    reasons.OWNER_CONFLICT,
    base.FAILURE,
    'provider',
    'Remove the wrong owner trait from the provider.',
)
#: This is put before the remedy if the wrong trait may be OWNER_NOVA.
LEAVE_PROVIDER_YAML = (
    'Nova puts OWNER_NOVA back on every provider that a provider.yaml names '
    '([compute] provider_config_location, /etc/nova/provider_config/ by '
    "default). Take Cyborg's providers out of that file on the host, and "
    'restart nova-compute.'
)
PCI_ADDRESS_SHARED = base.Problem(
    'pci-address-shared',
    base.FAILURE,
    'host',
    "Remove the device from nova's or from Cyborg's configuration.",
)
WRONG_OWNER = base.Problem(
    reasons.WRONG_OWNER,
    base.FAILURE,
    'server',
    'Enable ProviderOwnerFilter, then shelve and unshelve the server, or '
    'create it anew.',
)

_NOVA, _CYBORG = Owner.NOVA, Owner.CYBORG
_SERVICE = {_NOVA: 'nova', _CYBORG: 'Cyborg'}

#: The owner of each device's provider, by UUID. None if it is unknown.
Owners = Mapping[str, Owner | None]


class OwnerCheck(base.Check):
    title = 'Owners'

    def cannot_run_without(self, cloud: index.Index) -> tuple[str, ...]:
        return ()

    def needs(self, cloud: index.Index) -> tuple[str, ...]:
        # Without devices, no guest can hold the wrong one.
        if any(devices.providers(cloud)):
            return ('cell', 'placement')
        return ('placement',)

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        owners = {}
        for provider in devices.providers(cloud):
            owners[provider.uuid] = devices.owner_of(cloud, provider)
            yield from _tags(cloud, provider, owners[provider.uuid])
        host_names = {host.uuid: host.name for host in cloud.hosts}
        for root, tree in cloud.trees.items():
            novas = [p for p in tree if owners.get(p.uuid) is _NOVA]
            cyborgs = [p for p in tree if owners.get(p.uuid) is _CYBORG]
            if novas and cyborgs:
                name = host_names.get(root) or cloud.providers[root].name
                yield from _shared_addresses(name, novas, cyborgs)
                yield from mdev_classes.shared(name, tree, owners)
        yield from mdev_classes.changed(cloud, owners)
        for guest in cloud.cloud.guests:
            if not guests.in_flux(guest):
                yield from _wrong_owner(cloud, guest, owners)


def _tags(
    cloud: index.Index, provider: model.Provider, owner: Owner | None
) -> Iterator[base.Finding]:
    tagged = ownership.owners(provider.traits)
    facts = {'uuid': provider.uuid, 'owner': owner.value if owner else None}
    proof = f" It is {_SERVICE[owner]}'s." if owner else ''
    conflict = OWNER_CONFLICT
    if _NOVA.value in provider.traits and owner is not _NOVA:
        remedy = f'{LEAVE_PROVIDER_YAML} {conflict.remedy}'
        conflict = conflict.but(remedy=remedy)
    if len(tagged) > 1:
        message = (
            f"It is marked as both services', so it serves neither.{proof}"
        )
        yield conflict.at(provider.name, message, **facts)
    elif tagged and owner not in tagged:
        message = f'It has {tagged[0].value}.{proof}'
        yield conflict.at(provider.name, message, **facts)
    elif not tagged:
        problem, effect = OWNER_MISSING, 'either service may take it'
        if cloud.settings.refuse_unowned:
            problem = problem.but(severity=base.FAILURE)
            effect = 'it serves nobody'
        elif cloud.lacks(base.OPTIONS):
            effect += ', or none if unowned_providers is refuse'
        message = f'It has no owner trait, so {effect}.{proof}'
        yield problem.at(provider.name, message, **facts)


def _shared_addresses(
    host: str,
    novas: Sequence[model.Provider],
    cyborgs: Sequence[model.Provider],
) -> Iterator[base.Finding]:
    cyborgs_at = {devices.pci_address(p): p for p in cyborgs}
    for provider in novas:
        address = devices.pci_address(provider)
        if address and address in cyborgs_at:
            names = [provider.name, cyborgs_at[address].name]
            yield PCI_ADDRESS_SHARED.at(
                host,
                f'Both services hand out the device at {address}: nova as '
                f'{names[0]}, and Cyborg as {names[1]}.',
                address=address,
                providers=names,
            )


def _wrong_owner(
    cloud: index.Index, guest: model.Guest, owners: Owners
) -> Iterator[base.Finding]:
    """Devices that a guest got from the wrong service.

    An allocation does not say whether the flavor or a device profile asked
    for it, so the amounts of each resource class are compared.
    """
    held = collections.defaultdict(list)
    for uuid in sorted(guest.allocations.keys() & owners.keys()):
        for name, amount in guest.allocations[uuid].items():
            held[name].append((cloud.providers[uuid], amount))
    if not held:
        return
    specs = guest.flavor.extra_specs
    has_profile = guest.accelerated_ports or 'accel:device_profile' in specs
    # The APIs do not show which ports have a device profile.
    has_none = not (has_profile or cloud.lacks(base.HOST_TOPOLOGY, 'hardware'))
    by_flavor = collections.Counter[str]()
    for name, value in guests.requested(specs, 'resources'):
        by_flavor[name] += int(value) if value.strip().isdecimal() else 0
    for name, shares in held.items():
        totals = collections.Counter[Owner | None]()
        for provider, amount in shares:
            totals[owners[provider.uuid]] += amount
        flavor_unserved = totals[_NOVA] + totals[None] < by_flavor[name]
        profile_on_nova = has_profile and totals[_NOVA] > by_flavor[name]
        for provider, _ in shares:
            owner = owners[provider.uuid]
            if owner is _CYBORG and (flavor_unserved or has_none):
                asker = 'flavor'
            elif (
                owner is _NOVA
                and profile_on_nova
                and _only_by_amount(guest, provider, name)
            ):
                asker = 'device profile'
            else:
                continue
            yield WRONG_OWNER.at(
                guest.uuid,
                f"Its {asker}'s {name} is on {provider.name}, which is "
                f"{_SERVICE[owner]}'s, so it may have no device.",
                provider=provider.name,
                resource_class=name,
                owner=owner.value,
            )


def _only_by_amount(
    guest: model.Guest, provider: model.Provider, resource_class: str
) -> bool:
    """Whether ``resources:`` is the flavor's only way to ask for this."""
    if os_traits.COMPUTE_MANAGED_PCI_DEVICE in provider.traits:
        return 'pci_passthrough:alias' not in guest.flavor.extra_specs
    return resource_class != 'MEM_ENCRYPTION_CONTEXT'
