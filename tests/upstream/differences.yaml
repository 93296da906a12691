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
