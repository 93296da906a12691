- job:
    name: nova-sched-ext-tox
    parent: tox
    abstract: true
    description: Base of the jobs that run one tox environment.
    nodeset: ubuntu-noble
    timeout: 3600
    vars:
      # The environments choose their own nova, and have uv in place of pip.
      tox_install_siblings: false

- job:
    name: nova-sched-ext-lint
    parent: nova-sched-ext-tox
    description: Check style, types, imports, shell scripts and these jobs.
    vars:
      tox_envlist: lint

- job:
    name: nova-sched-ext-docs
    parent: nova-sched-ext-tox
    description: Build the manual with warnings as errors.
    vars:
      tox_envlist: docs

- job:
    name: nova-sched-ext-nova31
    parent: nova-sched-ext-tox
    description: Run the test suite on nova 31 and Placement 13.
    vars:
      tox_envlist: nova31

- job:
    name: nova-sched-ext-nova32
    parent: nova-sched-ext-tox
    description: Run the test suite on nova 32 and Placement 14.
    vars:
      tox_envlist: nova32

- job:
    name: nova-sched-ext-nova33
    parent: nova-sched-ext-tox
    description: Run the test suite on nova 33 and Placement 15.
    vars:
      tox_envlist: nova33

- job:
    name: nova-sched-ext-nova34
    parent: nova-sched-ext-tox
    description: |
      Run the test suite on nova 34 and Placement 16, then the core tests
      with native threads.
    vars:
      tox_envlist: nova34,threading

- job:
    name: nova-sched-ext-nova-master
    parent: nova-sched-ext-tox
    description: |
      Run the test suite on the master branches of nova and Placement. A
      contract test names each internal of nova that has changed.
    required-projects:
      - name: openstack/nova
        override-checkout: master
      - name: openstack/placement
        override-checkout: master
    vars:
      tox_envlist: master
      tox_environment:
        NOVA_SOURCE: "{{ ansible_user_dir }}/src/opendev.org/openstack/nova"
        PLACEMENT_SOURCE: "{{ ansible_user_dir }}/src/opendev.org/openstack/placement"

- job:
    name: nova-sched-ext-integration
    parent: nova-sched-ext-tox
    description: Test the plugin in a multi-process cloud on loopback.
    vars:
      tox_envlist: integration

- job:
    name: nova-sched-ext-kolla
    parent: nova-sched-ext-tox
    description: Follow the manual's Kolla recipe with Kolla's own tools.
    vars:
      tox_envlist: kolla

- job:
    name: nova-sched-ext-tempest-multinode
    parent: tempest-multinode-full-py3
    description: |
      Run Tempest's compute tests, moves and aggregates included, and the
      tests of the plugin's own rules, on a two-node DevStack with the plugin
      enforcing.
    # The parent has no variant for a branch named main, and Zuul drops a job
    # without one in silence.
    override-checkout: master
    irrelevant-files:
      - ^.*\.rst$
      - ^(benchmarks|doc|examples|integration|tests)/.*$
    vars:
      tox_envlist: all
      tempest_test_regex: ^(nova_sched_ext_tempest\.|tempest\.(serial_tests\.)?(api\.compute|scenario\.test_(server|aggregates)))
      devstack_plugins:
        nova-sched-ext: "https://{{ zuul.project.canonical_name }}"
      devstack_localrc:
        NOVA_SCHED_EXT_MODE: enforce
        TEMPEST_PLUGINS: /opt/stack/nova-sched-ext/tempest-plugin

- project:
    check:
      jobs:
        - nova-sched-ext-lint
        - nova-sched-ext-docs
        - nova-sched-ext-nova31
        - nova-sched-ext-nova32
        - nova-sched-ext-nova33
        - nova-sched-ext-nova34
        - nova-sched-ext-integration
        - nova-sched-ext-kolla
        - nova-sched-ext-tempest-multinode
        - nova-sched-ext-nova-master:
            voting: false
    gate:
      jobs:
        - nova-sched-ext-lint
        - nova-sched-ext-docs
        - nova-sched-ext-nova31
        - nova-sched-ext-nova32
        - nova-sched-ext-nova33
        - nova-sched-ext-nova34
        - nova-sched-ext-integration
        - nova-sched-ext-kolla
        - nova-sched-ext-tempest-multinode
    periodic-weekly:
      jobs:
        - nova-sched-ext-nova-master
