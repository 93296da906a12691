version: 1
description: >
  nova-sched-ext plan mend --snapshot examples/plans/mend.yaml.
  A legacy host runs both kinds of guest, a group sits in one rack over its
  cap, and a host is over its aggregate's ratio.
aggregates:
  - {name: premium, metadata: {cpu_allocation_ratio: 1}}
hosts:
  - {name: legacy, vcpu_pin_set: 0-7, rack: a}
  - {name: premium, cpu_shared_set: 0-7, rack: a, aggregates: [premium]}
  - {name: spare, cores: 16, cpu_shared_set: 0-7, cpu_dedicated_set: 8-15, rack: b}
flavors:
  - {name: small, vcpus: 2}
  - {name: large, vcpus: 4, memory_mb: 4096}
  - {name: pinned, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}
groups:
  - {name: etcd, policy: anti-affinity}
guests:
  - {name: router, flavor: pinned, host: legacy}
  - {name: web, flavor: small, host: legacy, count: 2}
  - {name: etcd-a, flavor: small, host: legacy, group: etcd, hints: {different_failure_domain: "true"}}
  - {name: etcd-b, flavor: small, host: premium, group: etcd, hints: {different_failure_domain: "true"}}
  - {name: app, flavor: large, host: premium, count: 2}
