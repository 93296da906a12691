"""The options of ``[filter_scheduler]`` that turn the plugin on."""

from collections.abc import Mapping, Sequence

NOVA_NUMA_FILTER = 'NUMATopologyFilter'
FAST_NUMA_FILTER = 'FastNUMATopologyFilter'

#: What the plugin adds to each list. The NUMA filter costs the most, so it
#: comes last and sees the fewest hosts.
ADDITIONS = {
    'available_filters': ('nova_sched_ext.filters.all_filters',),
    'enabled_filters': (
        'CPUAccountingFilter',
        'SMTPolicyFilter',
        'ProviderOwnerFilter',
        'OvercommitFilter',
        'SpreadConstraintFilter',
        FAST_NUMA_FILTER,
    ),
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
