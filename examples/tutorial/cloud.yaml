version: 1
description: >
  The cloud of the tutorial: two zones, five racks, and a few things that have
  gone wrong over the years.

hosts:
  # Zone "web" runs floating guests.
  - &web
    name: web-a
    count: 3
    zone: web
    rack: a
    cores: 16
    cpu_shared_set: 0-15
    memory_mb: 98304
  - {<<: *web, name: web-b, rack: b}
  - {<<: *web, name: web-c, rack: c, count: 2}
  # This host is disabled, and waits for a new disk.
  - {<<: *web, name: web-c-3, rack: c, count: null, disabled: true}

  # Zone "data" runs pinned databases and GPU jobs.
  - &db
    name: db-1
    zone: data
    rack: d
    cores: 12
    threads_per_core: 2
    numa_nodes: 2
    cpu_shared_set: 0-3,12-15
    cpu_dedicated_set: 4-11,16-23
    memory_mb: 131072
    huge_pages_1g: 32
  - {<<: *db, name: db-2, rack: e}
  - {<<: *db, name: db-3, rack: e}
  # With no CPU sets, pinned and floating guests get the same cores.
  - {name: old-1, zone: data, rack: d, cores: 16}
  - &gpu
    name: gpu-1
    zone: data
    rack: d
    cores: 16
    cpu_shared_set: 0-15
    memory_mb: 131072
    gpus: [{owner: nova, vgpus: 4}]
  - {<<: *gpu, name: gpu-2, rack: e}

flavors:
  - {name: small, vcpus: 2, memory_mb: 4096, root_gb: 20}
  - {name: medium, vcpus: 4, memory_mb: 8192, root_gb: 40}
  - {name: large, vcpus: 8, memory_mb: 32768, root_gb: 80}
  - name: db.medium
    vcpus: 6
    memory_mb: 16384
    root_gb: 100
    extra_specs: {"hw:cpu_policy": dedicated, "hw:mem_page_size": 1GB}
  - name: pinned.small
    vcpus: 2
    memory_mb: 4096
    root_gb: 20
    extra_specs: {"hw:cpu_policy": dedicated}
  - name: pinned.large
    vcpus: 12
    memory_mb: 32768
    root_gb: 100
    extra_specs: {"hw:cpu_policy": dedicated}
  - name: gpu.small
    vcpus: 4
    memory_mb: 16384
    root_gb: 40
    extra_specs: {"resources:VGPU": 1}

groups:
  - {name: etcd, policy: anti-affinity}
  - {name: postgres, policy: anti-affinity}

guests:
  - {name: shop, flavor: medium, host: web-a, count: 6, project: shop}
  - {name: search, flavor: large, host: web-a-1, project: shop}
  - {name: runner, flavor: small, host: web-b, count: 7, project: build}
  - {name: cache, flavor: large, host: web-b-2, project: build}
  - {name: wiki, flavor: medium, host: web-c, count: 7, project: office}
  - {name: etcd, flavor: small, host: web-a, group: etcd, project: platform}
  - {name: orders, flavor: db.medium, host: db-1, project: shop}
  - {name: postgres-1, flavor: db.medium, host: db-1, group: postgres, project: office}
  - {name: postgres-2, flavor: db.medium, host: db-2, group: postgres, project: office}
  - {name: router, flavor: pinned.small, host: old-1, count: 2, project: platform}
  - {name: reports, flavor: medium, host: old-1, project: office}
  - {name: train, flavor: gpu.small, host: gpu-1, count: 3, project: research}
  - {name: notebook, flavor: gpu.small, host: gpu-2, project: research}
