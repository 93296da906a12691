# nova-sched-ext maintain --all --batch 2 --dry-run --snapshot fleet.yaml
version: 1
hosts:
  - {name: node, count: 6, cpu_shared_set: 0-7, memory_mb: 65536}
flavors:
  - {name: small, vcpus: 2, memory_mb: 8192}
groups:
  - {name: db, policy: anti-affinity}
  - {name: pair, policy: affinity}
guests:
  - {name: web, flavor: small, host: node}
  - {name: db1, flavor: small, host: node-1, group: db}
  - {name: db2, flavor: small, host: node-2, group: db}
  - {name: pair, flavor: small, host: node-6, group: pair, count: 2}
