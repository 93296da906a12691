# Every release must read this file, and give it the same meaning.
# Add to it; never change what is here.
version: 1
description: Every key of format version 1.
options:
  DEFAULT: {allow_resize_to_same_host: true}
  filter_scheduler:
    host_subset_size: 1
    ram_weight_multiplier: 1.5
    enabled_filters: [ComputeFilter, NUMATopologyFilter, ServerGroupAntiAffinityFilter]
snapshot:
  hosts:
  - uuid: 00000000-0000-4000-8000-000000000001
    name: real
    node: real.example
    vcpus: 2
    memory_mb: 8192
    disk_gb: 100
    cell: east
    numa_cells:
    - {id: 0, cpuset: '0-1', pcpuset: '2-5', siblings: ['0-1', '2-3', '4-5'], memory_mb: 8192, pinned_cpus: '2-4', cpu_usage: 1, memory_usage_mb: 1024, pages: [{size_kb: 4, total: 2097152, used: 262144, reserved: 8}], socket: 0, physnets: [net0], tunneled: true}
    vcpus_used: 3
    memory_mb_used: 1536
    disk_gb_used: 1
    disk_available_least_gb: 90
    cpu_allocation_ratio: 2.0
    ram_allocation_ratio: 1.5
    disk_allocation_ratio: 1.1
    disabled: true
    up: false
    service_version: 68
    hypervisor_type: QEMU
    hypervisor_version: 9000000
    supported_instances: [[aarch64, kvm, hvm]]
    cpu_info: '{"arch": "aarch64"}'
    pci_pools: [{vendor_id: '8086', product_id: '0010', count: 2, numa_node: 0, tags: {dev_type: type-VF}}]
    failed_builds: 1
    io_workload: 2
  - {uuid: 00000000-0000-4000-8000-000000000002, name: bare, node: bare, vcpus: 1, memory_mb: 512, disk_gb: 1}
  providers:
  - uuid: 00000000-0000-4000-8000-000000000001
    name: real.example
    root: 00000000-0000-4000-8000-000000000001
    traits: [CUSTOM_OLD, HW_CPU_HYPERTHREADING]
    inventories:
      VCPU: {total: 2, reserved: 1, allocation_ratio: 2.0, min_unit: 1, max_unit: 2, step_size: 1}
      PCPU: {total: 4}
    aggregates: [00000000-0000-4000-8000-000000000004]
  - {uuid: 00000000-0000-4000-8000-000000000003, name: card, root: 00000000-0000-4000-8000-000000000001, parent: 00000000-0000-4000-8000-000000000001, listed_by_cyborg: true}
  aggregates:
  - {uuid: 00000000-0000-4000-8000-000000000004, name: old, hosts: [real], metadata: {availability_zone: 'no'}}
  flavors:
  - {name: stored, vcpus: 3, memory_mb: 1024, root_gb: 1, ephemeral_gb: 2, swap_mb: 3, flavorid: '010', extra_specs: {'hw:cpu_policy': mixed, 'hw:cpu_dedicated_mask': 1-2}}
  groups:
  - {uuid: 00000000-0000-4000-8000-000000000005, name: kept, policy: anti-affinity, max_server_per_host: 2}
  guests:
  - uuid: 00000000-0000-4000-8000-000000000006
    name: vm
    flavor: {name: gone, vcpus: 3, memory_mb: 1024}
    project_id: p
    user_id: u
    host: real
    node: real.example
    vm_state: resized
    task_state: resize_confirming
    zone: 'no'
    group: 00000000-0000-4000-8000-000000000005
    hints: {max_per_failure_domain: ['2']}
    image_properties: {os_type: linux}
    volume_backed: true
    accelerated_ports: true
    numa_cells: [{id: 0, memory_mb: 1024, floating_vcpus: '0', pinning: {1: 2, 2: 3}, reserved_cpus: '4', pagesize_kb: 4, thread_policy: prefer}]
    allocations: {00000000-0000-4000-8000-000000000001: {VCPU: 1, PCPU: 3}}
    migration: {uuid: 00000000-0000-4000-8000-000000000007, kind: resize, status: finished, source_host: bare, dest_host: real, allocations: {00000000-0000-4000-8000-000000000002: {VCPU: 1}}}
  other_allocations:
    00000000-0000-4000-8000-000000000008: {00000000-0000-4000-8000-000000000001: {PCPU: 1}}
  custom_traits: [CUSTOM_OLD]
  device_profiles: {stored: [{'resources:FPGA': '1'}]}
  nova_version: 34.0.0
  placement_version: '1.39'
  gaps: [{kind: cell, name: west, cause: timed out}]
  config_problems: [{code: unknown-filter, severity: warning, file: nova.conf, message: m, remedy: r, line: 3}]
  hook_mismatches: [a signature]

hosts:
  - name: full
    count: 2
    cores: 4
    threads_per_core: 2
    numa_nodes: 2
    memory_mb: 16384
    disk_gb: 50
    huge_pages_2m: 512
    huge_pages_1g: 1
    cpu_shared_set: 0-3,^1
    cpu_dedicated_set: 4-7
    reserved_host_memory_mb: 1024
    cpu_allocation_ratio: 2
    ram_allocation_ratio: 1.5
    disk_allocation_ratio: 1.1
    gpus:
      - {owner: cyborg, count: 1, vgpus: 2, resource_class: CUSTOM_T4, tagged: false, traits: [CUSTOM_FAST]}
    traits: [HW_CPU_X86_AVX]
    zone: new
    rack: r1
    aggregates: [old-style]
    cell: east
    hypervisor_version: 9000000
    failed_builds: 0
    disabled: false
    up: true
  - {name: legacy, vcpu_pin_set: 1-3, gpus: [{owner: nova}]}
aggregates:
  - {name: old-style, hosts: [legacy], zone: new, metadata: {cpu_allocation_ratio: 1.5}}
device_profiles:
  t4: [{"resources:CUSTOM_T4": 1, "trait:CUSTOM_FAST": required}]
flavors:
  - {name: plain, vcpus: 1}
  - {name: accel, vcpus: 1, memory_mb: 512, root_gb: 1, ephemeral_gb: 2, swap_mb: 3, extra_specs: {"accel:device_profile": t4}}
groups:
  - {name: apart, policy: anti-affinity, max_server_per_host: 3}
guests:
  - {name: old, flavor: plain, host: full, count: 1, group: apart, zone: new, hints: {different_failure_domain: false}, image_properties: {os_type: linux}, volume_backed: true, project: q}
requests:
  - {flavor: accel}
  - {action: boot, name: new, flavor: plain, count: 2, mode: multi-create, group: apart, zone: new, hints: {different_host: [vm]}, image_properties: {os_type: linux}, volume_backed: true, project: q}
  - {flavor: plain, mode: burst}
  - {flavor: plain, mode: one-by-one}
  - {action: migrate, guest: old-1}
  - {action: live-migrate, guest: old-2}
  - {action: resize, guest: new, flavor: plain}
  - {action: evacuate, host: legacy}
  - {action: delete, guest: plain-1}
