version: 1
description: >
  OvercommitFilter makes an aggregate's ratio a hard limit, and lets one
  request fill several GPUs of a host.

aggregates:
  - {name: premium, metadata: {cpu_allocation_ratio: 1.5}}

hosts:
  - {name: premium, count: 2, cores: 4, aggregates: [premium], zone: cpu}
  - name: gpu
    zone: gpu
    gpus: [{owner: nova, count: 2, vgpus: 2}]

flavors:
  - {name: small, vcpus: 2}
  - {name: vgpu, vcpus: 2, extra_specs: {"resources:VGPU": 1}}

requests:
  # 4 cores x 1.5 is 6 vCPUs a host, so 6 of these 8 fit.
  - {flavor: small, zone: cpu, count: 8, mode: burst}
  - {flavor: vgpu, zone: gpu, count: 4, mode: multi-create}
