"""What ``check-config`` reports. The codes are stable."""

#: Nova starts, but not as the file's author meant.
WARNING = 'warning'
#: A service does not start, or cannot schedule.
FAILURE = 'failure'

UNREADABLE_FILE = 'unreadable-file'
BYTE_ORDER_MARK = 'byte-order-mark'
INVALID_ENCODING = 'invalid-encoding'
SYNTAX_ERROR = 'syntax-error'

OPTION_IN_WRONG_SECTION = 'option-in-wrong-section'
OPTION_IN_UPPER_CASE = 'option-in-upper-case'
UNKNOWN_OPTION = 'unknown-option'
REMOVED_OPTION = 'removed-option'
REPEATED_OPTION = 'repeated-option'
INDENTED_LINE = 'indented-line'

INVALID_VALUE = 'invalid-value'
INLINE_COMMENT = 'inline-comment'
UNRESOLVED_REFERENCE = 'unresolved-reference'
UNKNOWN_PAGE_SIZE = 'unknown-page-size'
OPTION_NEEDS_HOOK = 'option-needs-hook'
MDEV_TYPE_UNUSED = 'mdev-type-unused'

OPTIONS_CONFLICT = 'options-conflict'
OPTION_MISSING = 'option-missing'

INVALID_CPU_SET = 'invalid-cpu-set'
CPU_SETS_OVERLAP = 'cpu-sets-overlap'
LEGACY_CPU_PINNING = 'legacy-cpu-pinning'
RESERVED_CPUS_CONFLICT = 'reserved-cpus-conflict'

BUILTIN_FILTERS_DROPPED = 'builtin-filters-dropped'
UNKNOWN_FILTER = 'unknown-filter'
INVALID_CLASS_PATH = 'invalid-class-path'
NUMA_FILTER_TWICE = 'numa-filter-twice'
NUMA_FILTER_MISSING = 'numa-filter-missing'
BUILTIN_WEIGHERS_DROPPED = 'builtin-weighers-dropped'
PLUGIN_WEIGHERS_MISSING = 'plugin-weighers-missing'
WEIGHER_OUTVOTED = 'weigher-outvoted'

PINNED_CPU_OMITTED = 'pinned-cpu-omitted'
CPU_POOL_MISSING = 'cpu-pool-missing'
CPU_POOL_TOO_SMALL = 'cpu-pool-too-small'
CPU_UNKNOWN = 'cpu-unknown'
MDEV_CLASS_IN_USE = 'mdev-class-in-use'
FEATURE_IN_USE = 'feature-in-use'
HOST_RENAMED = 'host-renamed'
NUMA_NODE_UNKNOWN = 'numa-node-unknown'
