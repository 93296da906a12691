"""What cloud-file.rst says that a file written by hand can state."""

import dataclasses
import pathlib
import re
import textwrap

from nova_sched_ext.cloud import file
from nova_sched_ext.cloud.file import document
from tests.simulator import running

PAGE = pathlib.Path(__file__).parents[3] / 'doc/source/cloud-file.rst'


def test_every_key_of_the_short_forms_is_on_the_page():
    keys = {
        field.name
        for record in vars(document).values()
        if dataclasses.is_dataclass(record)
        and record.__module__ == document.__name__
        for field in dataclasses.fields(record)
    }
    assert keys - set(re.findall(r'\w+', PAGE.read_text())) == set()


def test_the_examples_make_one_file(write):
    blocks = re.findall(r'code-block:: yaml\n\n((?: .*\n)+)', PAGE.read_text())
    # The example of requests acts on guests of its own.
    text = ''.join(b for b in blocks if 'requests:' not in b)
    with file.opened(write(textwrap.dedent(text))) as given:
        ((guest,),) = (entry.guests for entry in given.residents)
        (host,) = (h for h in given.cloud.hosts if h.name == guest.host)
    assert (guest.vm_state, guest.cpu.model) == ('stopped', 'Haswell')
    assert [port.segment for port in guest.ports] == [None, 's1']
    assert [pool.count for pool in host.pci_pools] == [2, 1]


def test_the_scheduler_hands_out_declared_devices_and_bandwidth(write):
    path = write("""
        options:
          pci: {alias: [{name: gpu, vendor_id: 10de, product_id: 20b5}]}
          filter_scheduler: {enabled_filters: [PciPassthroughFilter]}
        hosts:
          - name: a
            pci_devices:
              - {vendor_id: 10de, product_id: 20b5, count: 2}
              - {vendor_id: 8086, product_id: 1520, count: 2,
                 dev_type: type-VF, physical_network: net1}
            bandwidth: {net1: 100}
        flavors:
          - {name: s, vcpus: 1}
          - {name: g, vcpus: 1, extra_specs: {"pci_passthrough:alias": gpu:1}}
        guests:
          - {flavor: g, host: a, state: stopped, ports: &ports [
              {vnic_type: direct, physnet: net1}]}
          - {flavor: s, host: a, ports: &fast [{physnet: net1, bandwidth: 40}]}
        requests:
          - {flavor: g, count: 2}
          - {flavor: s, count: 2, ports: *ports}
          - {flavor: s, count: 2, ports: *fast}
        """)
    outcomes = running.simulate(path).outcomes
    assert [outcome.host for outcome in outcomes] == ['a', None] * 3
