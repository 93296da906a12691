version: 1
description: >
  nova-sched-ext plan make-room --flavor huge --snapshot
  examples/plans/make-room.yaml. There is room enough, but not on one host.
hosts:
  - {name: host, count: 3, memory_mb: 33280, cpu_shared_set: 0-7}
flavors:
  - {name: small, vcpus: 2, memory_mb: 4096}
  - {name: medium, vcpus: 4, memory_mb: 8192}
  - {name: huge, vcpus: 8, memory_mb: 24576}
guests:
  - {name: web, flavor: small, host: host}
  - {name: app, flavor: medium, host: host}
