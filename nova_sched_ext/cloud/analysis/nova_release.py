"""Which release of nova a cloud runs, where that changes an answer."""

import re

from nova_sched_ext.cloud import index
from nova_sched_ext.model import Owner

#: The start of a trait that every libvirt host has from each release on.
_FIRST_REPORTED = {
    33: 'COMPUTE_SECURITY_TPM_SECRET_SECURITY_',
    32: 'COMPUTE_SOUND_MODEL_',
}
_WITH_OWNER_TRAIT = 34
_OLDEST = 31


def of(cloud: index.Index) -> int | None:
    """None for a file written by hand, which means the installed nova."""
    if major := re.match(r'\d+', cloud.cloud.nova_version or ''):
        return int(major[0])
    if not cloud.lacks('host-topology', 'hardware'):
        return None
    # No API names the release, and two releases may share a microversion.
    reported = list(filter(None, map(cloud.traits_of, cloud.hosts)))
    # During an upgrade, nova requires this trait only once all hosts have it.
    if reported and all(Owner.NOVA.value in traits for traits in reported):
        return _WITH_OWNER_TRAIT
    seen = frozenset().union(*reported)
    if Owner.NOVA.value in seen:
        return _WITH_OWNER_TRAIT - 1
    for release, start in _FIRST_REPORTED.items():
        if any(trait.startswith(start) for trait in seen):
            return release
    return _OLDEST


def holds_guests_over_capacity(release: int | None) -> bool:
    """Whether no guest can leave a provider that is over capacity.

    Placement 13, which came with nova 31, grants nothing there, and a move
    has to write the guest's allocation on its source again.
    """
    return release is not None and release <= _OLDEST
