version: 1
description: >
  nova-sched-ext plan rebalance --snapshot examples/plans/rebalance.yaml.
  An empty host has joined two busy ones.
hosts:
  - {name: busy, count: 2, cores: 8, cpu_shared_set: 0-7}
  - {name: added, cores: 8, cpu_shared_set: 0-7}
flavors:
  - {name: small, vcpus: 2, memory_mb: 2048}
  - {name: large, vcpus: 8, memory_mb: 8192}
guests:
  - {name: web, flavor: small, host: busy, count: 4}
  - {name: app, flavor: large, host: busy, count: 2}
