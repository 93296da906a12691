# nova-sched-ext simulate examples/demo.yaml --compare
version: 1

hosts:
  # web-3 was patched last week, and stock nova prefers newer hypervisors.
  - {name: web, count: 2, cores: 4, zone: web}
  - {name: web-3, cores: 4, zone: web, hypervisor_version: 9000000}
  # With no CPU sets, pinned and floating guests get the same cores.
  - {name: db-1, cores: 4, zone: db, memory_mb: 131072}
  - {name: db-2, cores: 4, zone: db}
  # Cyborg runs the first host's GPU, and nova the second's.
  - name: gpu-1
    zone: gpu
    memory_mb: 131072
    gpus: [{owner: cyborg, vgpus: 2}]
  - name: gpu-2
    zone: gpu
    gpus: [{owner: nova, vgpus: 2}]
  # Plain guests can use up the memory that the vGPU guests will need.
  - {name: ml-cpu, zone: ml, cores: 4}
  - {name: ml-gpu, zone: ml, cores: 4, gpus: [{owner: nova, vgpus: 2}]}
  # An even spread leaves each host too little room for a large guest.
  - name: big
    count: 2
    zone: big
    cores: 8
    cpu_shared_set: 0-7
    memory_mb: 66048

flavors:
  - {name: small, vcpus: 2}
  - {name: pinned, vcpus: 4, extra_specs: {"hw:cpu_policy": dedicated}}
  - {name: g1.small, vcpus: 2, extra_specs: {"resources:VGPU": 1}}
  - {name: large, vcpus: 4, memory_mb: 24576}
  - name: g1.large
    vcpus: 4
    memory_mb: 24576
    extra_specs: {"resources:VGPU": 1}
  - {name: medium, vcpus: 2, memory_mb: 8192}
  - {name: xlarge, vcpus: 8, memory_mb: 32768}

guests:
  - {name: database, flavor: pinned, host: db-1}
  - {name: warehouse, flavor: xlarge, host: big-1}

requests:
  - {flavor: small, zone: web, count: 6}
  - {flavor: small, zone: db, count: 4}
  - {flavor: g1.small, zone: gpu, count: 2}
  - {flavor: large, zone: ml, count: 2}
  - {flavor: g1.large, zone: ml, count: 2}
  - {flavor: medium, zone: big, count: 6}
  - {flavor: xlarge, zone: big}
