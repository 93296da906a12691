"""Why the scheduler refuses a host or a request. The codes are stable."""

ANTI_AFFINITY_FULL = 'anti-affinity-full'
AFFINITY_HOST_UNAVAILABLE = 'affinity-host-unavailable'
FAILURE_DOMAIN_FULL = 'failure-domain-full'
THREAD_POLICY_UNAVAILABLE = 'thread-policy-unavailable'
INVALID_HINT = 'invalid-hint'
FLAVOR_FITS_NO_HOST = 'flavor-fits-no-host'
IMAGE_FITS_NO_HOST = 'image-fits-no-host'
REBUILD_IMAGE_UNSUPPORTED = 'rebuild-image-unsupported'
ZONE_UNSUITABLE = 'zone-unsuitable'
HINT_UNMET = 'hint-unmet'
REQUESTED_HOST_FULL = 'requested-host-full'
REQUESTED_HOST_REFUSED = 'requested-host-refused'
DEVICES_UNAVAILABLE = 'devices-unavailable'
HOSTS_UNAVAILABLE = 'hosts-unavailable'
NO_CAPACITY = 'no-capacity'
NO_SUITABLE_HOST = 'no-suitable-host'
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
    IMAGE_FITS_NO_HOST: (
        'No host of the kind that this server needs supports what its image '
        'asks for.'
    ),
    REBUILD_IMAGE_UNSUPPORTED: (
        "A rebuild stays on the server's host, which does not support what "
        'the new image asks for.'
    ),
    ZONE_UNSUITABLE: (
        'The requested availability zone has no host of the kind that this '
        'server needs.'
    ),
    HINT_UNMET: (
        'The scheduler hints rule out every host that could take this server.'
    ),
    REQUESTED_HOST_FULL: 'The requested host is too full for this server.',
    REQUESTED_HOST_REFUSED: 'The requested host cannot take this server.',
    DEVICES_UNAVAILABLE: (
        'No suitable host can provide the requested devices.'
    ),
    HOSTS_UNAVAILABLE: (
        'No suitable host is available at the moment. Try again later.'
    ),
    NO_CAPACITY: 'No suitable host has room for this server.',
    NO_SUITABLE_HOST: 'The scheduler found no suitable host for this server.',
    GROUP_UNREADABLE: (
        "The server group's members could not be counted, because a part of "
        'the cloud is down. Try again later.'
    ),
    PLACEMENT_UNAVAILABLE: (
        'The Placement service failed or rejected the query.'
    ),
}
