version: 1
description: >
  SMTPolicyFilter holds a guest to its thread policy, even where stock nova
  falls back to a legacy host and drops it.

hosts:
  - {name: legacy-smt, cores: 8, threads_per_core: 2, memory_mb: 131072}
  - {name: smt, cores: 4, threads_per_core: 2, cpu_dedicated_set: 0-7}
  - {name: no-smt, cores: 4, cpu_dedicated_set: 0-3}

flavors:
  - name: isolate
    vcpus: 2
    extra_specs:
      hw:cpu_policy: dedicated
      hw:cpu_thread_policy: isolate
  - {name: pinned, vcpus: 2, extra_specs: {"hw:cpu_policy": dedicated}}

requests:
  # Two fit the host without SMT. The third must be refused.
  - {flavor: isolate, count: 3}
  - flavor: pinned
    name: require
    image_properties: {hw_cpu_thread_policy: require}
