version: 1
description: >
  ProviderOwnerFilter gives nova's GPUs to flavors and Cyborg's to device
  profiles. Both are VGPU to Placement.

hosts:
  - name: cyborg-gpu
    memory_mb: 131072
    gpus: [{owner: cyborg, vgpus: 3}]
  - name: nova-gpu
    gpus: [{owner: nova, vgpus: 3}]

device_profiles:
  one-vgpu:
    - {"resources:VGPU": 1}

flavors:
  - {name: vgpu, vcpus: 2, extra_specs: {"resources:VGPU": 1}}
  - {name: accel, vcpus: 2, extra_specs: {"accel:device_profile": one-vgpu}}

requests:
  - {flavor: vgpu, count: 3}
  - {flavor: accel, count: 3}
