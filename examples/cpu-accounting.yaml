version: 1
description: >
  CPUAccountingFilter keeps pinned and floating guests off the same cores, and
  charges a guest for its emulator thread.

hosts:
  # No CPU sets, so these are legacy hosts.
  - {name: legacy-1, cores: 6}
  - {name: legacy-2, cores: 6, memory_mb: 131072}

flavors:
  - {name: floating, vcpus: 2}
  - name: realtime
    vcpus: 2
    extra_specs:
      hw:cpu_policy: dedicated
      hw:emulator_threads_policy: isolate

guests:
  - {name: old, flavor: floating, host: legacy-1}

requests:
  - {flavor: realtime, count: 2}
  - {flavor: floating, count: 6, mode: burst}
