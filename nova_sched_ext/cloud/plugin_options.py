"""The options of ``[filter_scheduler]`` that turn the plugin on."""

from collections.abc import Mapping, Sequence
from importlib import metadata

NOVA_NUMA_FILTER = 'NUMATopologyFilter'
FAST_NUMA_FILTER = 'FastNUMATopologyFilter'

# A host's first refusal is the one that is reported. So the filters that ask
# whether a host is of the right kind come before those that enforce a limit.
_FIRST = 'CPUAccountingFilter', 'SMTPolicyFilter', 'ProviderOwnerFilter'


def _our_filters() -> tuple[str, ...]:
    """The filters that setup.cfg registers, in the order to run them."""
    ours = metadata.distribution('nova-sched-ext').entry_points
    names = ours.select(group='nova_sched_ext.filters').names
    others = sorted(names - {*_FIRST, FAST_NUMA_FILTER})
    # The NUMA filter costs the most, so it should see the fewest hosts.
    return *_FIRST, *others, FAST_NUMA_FILTER


#: What the plugin adds to each list.
ADDITIONS = {
    'available_filters': ('nova_sched_ext.filters.all_filters',),
    'enabled_filters': _our_filters(),
    'weight_classes': ('nova_sched_ext.weights.all_weighers',),
}


def turned_on(lists: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """These options with the plugin's entries after the operator's own.

    Only nova's NUMA filter is dropped, because ours gives the same verdicts.
    """
    return {
        name: [
            entry
            for entry in dict.fromkeys([*entries, *ADDITIONS[name]])
            if entry != NOVA_NUMA_FILTER
        ]
        for name, entries in lists.items()
    }
