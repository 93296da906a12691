"""Why nova's API, or the driver, refuses a move or a resize outright."""

import dataclasses

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import mobility
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.model import Refusal

_NO_RESIZE = 'resize-refused'


def why_refused(
    cloud: index.Index,
    guest: model.Guest,
    action: str,
    flavor: model.Flavor | None,
    to: model.Host | None = None,
) -> Refusal | None:
    """Why a move never reaches the scheduler."""
    if refusal := mobility.why_not_movable(cloud, guest, action):
        return refusal
    if flavor and flavor.extra_specs.get(scenario.DEVICE_PROFILE):
        return Refusal('device-profile')
    if flavor and (cause := _why_not_resized(guest, flavor)):
        return Refusal(_NO_RESIZE, {'cause': cause})
    if to and (source := cloud.host_of(guest)):
        return mobility.why_not_to(cloud, guest, source, to, action)
    return None


def _why_not_resized(guest: model.Guest, new: model.Flavor) -> str | None:
    """The checks of nova's API and of the libvirt driver."""
    old = guest.flavor
    # The guest's copy of its flavor may lack the ID, or have older specs.
    if new == dataclasses.replace(
        old, flavorid=old.flavorid or new.flavorid, extra_specs=new.extra_specs
    ):
        return 'it has that flavor already'
    if new.root_gb < old.root_gb and not guest.volume_backed:
        return f'its root disk would shrink from {old.root_gb} GB'
    if new.ephemeral_gb < old.ephemeral_gb:
        return f'its ephemeral disk would shrink from {old.ephemeral_gb} GB'
    if new.memory_mb < (guest.image.min_ram_mb or 0):
        return f'its image needs {guest.image.min_ram_mb} MB of memory'
    both = guest, dataclasses.replace(guest, flavor=new)
    modes = [g.flavor.extra_specs.get('hw:tpm_secret_security') for g in both]
    if all(map(mobility.has_vtpm, both)) and modes.count('deployment') == 1:
        return "its vTPM's secret would get another owner"
    return None


def describe(refusal: Refusal) -> str:
    """A sentence for an answer of ``why_refused``."""
    if refusal.code == _NO_RESIZE:
        return f'Nova refuses the resize: {refusal.facts["cause"]}.'
    return mobility.describe(refusal)
