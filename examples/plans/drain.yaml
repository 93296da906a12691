version: 1
description: >
  nova-sched-ext plan drain old --snapshot examples/plans/drain.yaml.
  The database fits nowhere until a bystander has made way.
hosts:
  - {name: old, cores: 16, cpu_dedicated_set: 0-15}
  - {name: new, count: 2, cores: 12, cpu_dedicated_set: 0-11}
flavors:
  - {name: p2, vcpus: 2, memory_mb: 2048, extra_specs: {"hw:cpu_policy": dedicated}}
  - {name: p4, vcpus: 4, memory_mb: 4096, extra_specs: {"hw:cpu_policy": dedicated}}
  - {name: p10, vcpus: 10, memory_mb: 16384, extra_specs: {"hw:cpu_policy": dedicated}}
guests:
  - {name: db, flavor: p10, host: old}
  - {name: dns, flavor: p2, host: old}
  - {name: web, flavor: p4, host: new}
