version: 1
description: >
  SpreadConstraintFilter keeps at most two members of a server group in a
  rack, at boot and when a host fails.

hosts:
  # Stock nova prefers the rack with the most free memory.
  - {name: a, count: 4, rack: rack-a, cores: 2, memory_mb: 131072}
  - {name: b, count: 2, rack: rack-b, cores: 2}
  - {name: c, count: 2, rack: rack-c, cores: 2}

flavors:
  - {name: db, vcpus: 2, extra_specs: {"spread:max_per_failure_domain": 2}}

groups:
  - {name: cluster, policy: anti-affinity}

guests:
  - {name: primary, flavor: db, group: cluster, host: b-1}

requests:
  - {name: replica, flavor: db, group: cluster, count: 4, mode: multi-create}
  - {action: evacuate, host: b-1}
