# What each code means to a reader of the page. "{}" stands for the resource
# that follows some codes after a colon.

# Why a host takes no more guests
affinity-elsewhere: its affinity group is on another host
aggregate-forbidden: the hosts are in an isolated aggregate
aggregate-required: the hosts are outside its zone or its project's aggregates
amount-not-allowed: no host gives one guest that much {}
anti-affinity-full: each host has its share of the server group
cell-disabled: the cell takes no new guests
claim-refused: the hosts' resources could not be claimed
disk-pool-full: the shared disk pool has no room left
extra-specs-unmet: the hosts do not match the flavor's extra specs
failure-domain-full: each rack has its share of the server group
failure-domain-missing: its group has a limit for each rack, and the hosts are in no rack
guests-unreadable: the hosts' guests could not be read
hint-unmet: a scheduler hint rules the hosts out
host-disabled: the hosts are disabled
host-down: the hosts are down
host-not-loaded: the scheduler did not load the hosts
host-not-mapped: the hosts are mapped to no cell
image-unsupported: the hosts do not support its image
instance-limit: the hosts have as many guests as they may
internal-error: a filter failed
io-limit: the hosts are too busy with builds and moves
no-claim: no host has NUMA nodes for it
no-combination: each thing that it needs is free somewhere, but not all on one host
not-judged: the facts that would decide it were not read
not-offered: Placement did not offer the hosts
numa-no-fit: no NUMA node has room for it
other-filter: another filter refuses the hosts
other-host-requested: it asks for another host
overcommit-limit: an aggregate's allocation ratio allows no more {}
owner-conflict: the devices belong to both nova and Cyborg
owner-missing: the devices belong to neither nova nor Cyborg
pci-no-fit: too few PCI devices are free
pinned-cpus-full: too few CPUs are left to pin
pinned-floating-conflict: pinned and floating guests would share CPUs
pinned-holds-vcpu: a pinned guest would be charged for shared CPUs
cpus-undercounted: a guest is charged for fewer CPUs than it takes
provider-full: the hosts have no room left
provider-missing: Placement does not know the hosts
provider-too-small: the hosts are too small for it
query-rejected: Placement does not know a trait or a resource that it needs
request-refused: nova refuses the request
resource-missing: the hosts have no {}
result-limit: Placement stopped at max_placement_results
shared-pool-hidden: Placement hides the shared disk from a named host
smt-forbidden: it forbids SMT, and the hosts have it
smt-required: it requires SMT, and the hosts lack it
tenant-isolation: the hosts are kept for other projects
trait-forbidden: the hosts have a trait that it forbids
trait-required: the hosts lack a trait that it requires
traits-contradict: it both requires and forbids a trait
wrong-owner: the free devices belong to the other of nova and Cyborg

# Why a guest does not move
accelerated-port: nova moves no guest with a Cyborg port
bare-metal: it is a bare metal server
cold-only: it would have to be stopped, and the plan may not do that
cpu-lacks-features: the other hosts' CPUs lack features that it may use
cpu-unproven: the other hosts' CPUs may not provide its CPU model
device-profile: nova does not migrate a guest with a Cyborg device
excluded: a flag keeps it where it is
failover-reserve: the free room is kept for the loss of a host or a rack
guest-busy: it is in the middle of another action
guest-state: nova does not move a guest in its state
host-closed: the plan may not use the other hosts
hypervisor-down: its host has lost its hypervisor
image-deleted: Glance no longer has the image to rebuild it from
max-moves: the plan reached its limit on moves
mdev-hypervisor: this QEMU cannot move a vGPU live
memory-encryption: encrypted memory cannot move live
never-launched: it has never run
no-better-host: no other host would be better for it
no-host: there is no host to take it
no-other-host: its zone and cell have no other host in service
node-renamed: its node was renamed while it ran
older-hypervisor: the other hosts' hypervisors are older
other-cell: the other hosts are in another cell
other-cpu: the other hosts have another kind of CPU
other-hypervisor: the other hosts have another type of hypervisor
other-page-size: a move would change the size of its huge pages
other-segment: the other hosts are on another network segment
other-zone: the other hosts are in another zone
pci-alias: its PCI devices cannot move live
power-state: it is neither running nor paused
share: nova does not move a guest with a Manila share this way
small-pages-exhausted: huge pages leave the hosts no memory for it
source-down: its host is down
source-host: only its own host would take it
source-over-capacity: Placement allows no move from a host that is over capacity
volume-zone: its volumes cannot be attached in another zone
vtpm: nova does not move a guest with a vTPM this way
