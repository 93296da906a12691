"""Extra specs that nova refuses or ignores, beside those that it reads."""

import inspect
import re

from nova.scheduler import utils
from nova.virt import hardware
import pytest

from nova_sched_ext.checks.flavors import specs
from nova_sched_ext.checks.flavors import specs as check
from nova_sched_ext.cloud import index
from tests import clouds


def findings(asked):
    plan = clouds.Plan()
    plan.flavor('flavor', asked)
    return list(specs.FlavorCheck().run(index.Index(plan.cloud())))


@pytest.mark.parametrize(
    'key, meant, value',
    [
        (
            'aggregate_instance_extra_spec:a',
            'aggregate_instance_extra_specs:a',
            'b',
        ),
        ('capability:host', 'capabilities:host', 'a'),
        ('pci_passthough:alias', 'pci_passthrough:alias', 'a:1'),
        ('accel:device_profiles', 'accel:device_profile', 'a'),
        ('resources:vgpu', 'resources:VGPU', '1'),
        ('Trait:CUSTOM_A', 'trait:CUSTOM_A', 'required'),
        ('quota:cpu_share', 'quota:cpu_shares', '1'),
        ('hw:hugepages', None, '1GB'),
    ],
)
def test_misspelt(key, meant, value):
    (found,) = findings({key: value})
    assert (found.code, found.facts['meant']) == ('flavor-misspelt', meant)
    assert findings({meant or 'note': value}) == []


@pytest.mark.parametrize(
    'asked',
    [
        {'hw:mem_page_size': '1G'},
        {'hw:cpu_cores': 'two'},
        {
            f'hw:cpu_max_{name}': '1'
            for name in ('sockets', 'cores', 'threads')
        },
        {'resources:VGPU': 'one'},
        {'trait:CUSTOM_A': 'true'},
    ],
)
def test_invalid(asked):
    assert [found.code for found in findings(asked)] == ['flavor-invalid']


def test_what_nova_or_another_program_reads_is_no_mistake():
    source = inspect.getsource(hardware) + inspect.getsource(utils)
    read = {
        *re.findall(r"""['"](hw:\w+)['"]""", source),
        *(
            f'hw:{name}'
            for name in re.findall(
                r"_meta\(\s*'(\w+)',\s*flavor,\s*\w+\)", source
            )
        ),
    }
    # These two stand before the number of a cell.
    read -= {'hw:numa_cpus', 'hw:numa_mem'}
    assert len(read) > 15
    others = 'capabilities:boot_mode', 'hw:acme:vcpu', 'scs:cpu-type', 'tier'
    assert not list(filter(check.is_mistake, (*read, *others)))
    assert findings({'hw:mem_encryption': 'true'}) == []
