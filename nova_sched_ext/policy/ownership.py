"""Whose devices a request may take: nova's or Cyborg's."""

from collections.abc import Collection, Mapping
import uuid

import os_resource_classes as orc
import os_traits

from nova_sched_ext import model
from nova_sched_ext import reasons

#: What a guest takes from the host itself.
HOST_CLASSES = frozenset({orc.VCPU, orc.PCPU, orc.MEMORY_MB, orc.DISK_GB})
_NEUTRON_PREFIX = 'NET_'

#: The traits that prove an owner. Before nova 34, its PCI providers have no
#: OWNER_NOVA and cannot be given it, so COMPUTE_MANAGED_PCI_DEVICE counts too.
MARKS: dict[model.Owner, tuple[str, ...]] = {
    model.Owner.NOVA: (
        model.Owner.NOVA.value,
        os_traits.COMPUTE_MANAGED_PCI_DEVICE,
    ),
    model.Owner.CYBORG: (model.Owner.CYBORG.value,),
}


def is_device_class(resource_class: str) -> bool:
    """Whether a resource class may stand for a device."""
    return not (
        resource_class in HOST_CLASSES
        or resource_class.startswith(_NEUTRON_PREFIX)
    )


def _is_third_party(provider: model.ProviderFacts) -> bool:
    return os_traits.MISC_SHARES_VIA_AGGREGATE in provider.traits or any(
        name.startswith(_NEUTRON_PREFIX) for name in provider.resource_classes
    )


def is_device_provider(provider: model.ProviderFacts) -> bool:
    """Whether a provider ought to have an owner."""
    return not provider.is_root and not _is_third_party(provider)


def owners(traits: Collection[str]) -> list[model.Owner]:
    return [
        owner
        for owner, marks in MARKS.items()
        if any(mark in traits for mark in marks)
    ]


def rival(owner: model.Owner) -> model.Owner:
    if owner is model.Owner.NOVA:
        return model.Owner.CYBORG
    return model.Owner.NOVA


def judge(
    wanted: model.Owner, provider: model.ProviderFacts, *, refuse_unowned: bool
) -> model.Refusal | None:
    """May a device that ``wanted`` will attach come from this provider?"""
    if _is_third_party(provider):
        return None
    found = owners(provider.traits)
    if len(found) > 1:
        return model.Refusal(reasons.OWNER_CONFLICT)
    if found and found[0] is not wanted:
        return model.Refusal(
            reasons.WRONG_OWNER,
            {'wanted': wanted.value, 'found': found[0].value},
        )
    if not found and refuse_unowned and not provider.is_root:
        return model.Refusal(reasons.OWNER_MISSING, {'wanted': wanted.value})
    return None


def presumed_owner(
    provider_uuid: str, provider: model.ProviderFacts
) -> model.Owner:
    """A guess at a device provider's owner, from its UUID and its traits."""
    # Cyborg derives its providers' UUIDs from their names; nova's are random.
    if uuid.UUID(provider_uuid).version == 3:
        return model.Owner.CYBORG
    found = owners(provider.traits)
    return found[0] if len(found) == 1 else model.Owner.NOVA


def shared_mdev_classes(
    tree: Mapping[str, model.ProviderFacts],
    known: Mapping[str, model.Owner | None] | None = None,
) -> set[str]:
    """The classes that both nova's mediated devices and Cyborg offer.

    The libvirt driver takes a device profile's allocation of such a class
    for its own, and the spawn fails.

    :param tree: one host's providers, by UUID.
    :param known: owners that the caller has better evidence of, by UUID.
    """
    offered: dict[model.Owner, set[str]] = {o: set() for o in model.Owner}
    for provider_uuid, provider in tree.items():
        if (
            is_device_provider(provider)
            and os_traits.COMPUTE_MANAGED_PCI_DEVICE not in provider.traits
        ):
            owner = (known or {}).get(provider_uuid) or presumed_owner(
                provider_uuid, provider
            )
            offered[owner].update(provider.resource_classes)
    return {
        name
        for name in offered[model.Owner.NOVA] & offered[model.Owner.CYBORG]
        if name == orc.VGPU or orc.is_custom(name)
    }
