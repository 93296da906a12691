# Nova's functional tests that fail with the plugin on, and why that is meant.
- reason: They match the whole fault text, to which the plugin adds a code.
  tests:
    - ServerGroupTestV21.test_boot_server_with_anti_affinity_no_valid_host
    - ServerGroupTestV21.test_boot_servers_with_affinity_no_valid_host
    - ServerGroupTestV215.test_boot_server_with_anti_affinity_no_valid_host
    - ServerGroupTestV215.test_boot_servers_with_affinity_no_valid_host
    - ServerGroupTestV264.test_boot_server_with_anti_affinity_no_valid_host
    - ServerGroupTestV264.test_boot_server_with_anti_affinity_rules
    - ServerGroupTestV264.test_boot_servers_with_affinity_no_valid_host
    - ServerGroupTestV295.test_boot_server_with_anti_affinity_no_valid_host
    - ServerGroupTestV295.test_boot_server_with_anti_affinity_rules
    - ServerGroupTestV295.test_boot_servers_with_affinity_no_valid_host
- reason: >-
    They expect an isolate guest to land on a legacy host with SMT. The plugin
    keeps it off SMT hosts in nova's VCPU fallback query too.
  tests:
    - NUMAServersTest.test_create_server_with_isolate_thread_policy_old_configuration
    - NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_isolate_thread_policy_old_configuration
- reason: >-
    The boot fails as they expect, but they also want nova's NUMA filter to have
    run. With the SMT trait in every query, Placement offers no host.
  tests:
    - NUMAServersTest.test_create_server_with_isolate_thread_policy_fails
    - NUMAServerTestWithCountingQuotaFromPlacement.test_create_server_with_isolate_thread_policy_fails
- reason: >-
    It expects nova's bug 1874664, where the second guest of a multi-create is
    sent to the GPU that the first has filled. With the plugin both boot.
  tests:
    - VGPUTests.test_multiple_instance_create_filling_up_capacity
