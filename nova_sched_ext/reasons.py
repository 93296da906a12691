"""Why the scheduler refuses a host or a request. The codes are stable."""

ANTI_AFFINITY_FULL = 'anti-affinity-full'
AFFINITY_HOST_UNAVAILABLE = 'affinity-host-unavailable'
FAILURE_DOMAIN_FULL = 'failure-domain-full'
THREAD_POLICY_UNAVAILABLE = 'thread-policy-unavailable'
INVALID_HINT = 'invalid-hint'
FLAVOR_FITS_NO_HOST = 'flavor-fits-no-host'
NO_CAPACITY = 'no-capacity'
GROUP_UNREADABLE = 'group-unreadable'
PLACEMENT_UNAVAILABLE = 'placement-unavailable'

PINNED_FLOATING_CONFLICT = 'pinned-floating-conflict'
PINNED_HOLDS_VCPU = 'pinned-holds-vcpu'
PINNED_CPUS_FULL = 'pinned-cpus-full'
CPUS_UNDERCOUNTED = 'cpus-undercounted'
GUESTS_UNREADABLE = 'guests-unreadable'
SMT_FORBIDDEN = 'smt-forbidden'
SMT_REQUIRED = 'smt-required'
WRONG_OWNER = 'wrong-owner'
OWNER_MISSING = 'owner-missing'
OWNER_CONFLICT = 'owner-conflict'
OVERCOMMIT_LIMIT = 'overcommit-limit'
PROVIDER_FULL = 'provider-full'
FAILURE_DOMAIN_MISSING = 'failure-domain-missing'
OTHER_FILTER = 'other-filter'
INTERNAL_ERROR = 'internal-error'

#: What a user may be told. No sentence names a host, a rack or a count.
FAULT_SENTENCES = {
    ANTI_AFFINITY_FULL: (
        'Every host with room already has its share of this server group.'
    ),
    AFFINITY_HOST_UNAVAILABLE: (
        'Other hosts have room, but the affinity policy of its server group '
        'ties this server to one that cannot take it.'
    ),
    FAILURE_DOMAIN_FULL: (
        'No failure domain with room may take another member of this server '
        'group.'
    ),
    THREAD_POLICY_UNAVAILABLE: (
        'No host with room offers the requested CPU thread policy.'
    ),
    INVALID_HINT: (
        'max_per_failure_domain must be a positive whole number, and '
        'different_failure_domain true or false.'
    ),
    FLAVOR_FITS_NO_HOST: 'No host could hold this flavor, even when empty.',
    NO_CAPACITY: 'No suitable host has room for this server.',
    GROUP_UNREADABLE: (
        "The server group's members could not be counted, because a part of "
        'the cloud is down. Try again later.'
    ),
    PLACEMENT_UNAVAILABLE: (
        'The Placement service failed or rejected the query.'
    ),
}
