"""Flavors that no host could hold, and those that only seem so."""

import dataclasses

from nova_sched_ext.checks.flavors import emptied
from nova_sched_ext.checks.flavors import fit
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from tests import clouds

GIGA = {'hw:mem_page_size': '1GB'}
ALIAS = '{"name": "%s", "vendor_id": "10de", "product_id": "%s"}'


def judged(plan):
    found = fit.FitCheck().run(index.Index(plan.cloud()))
    return {finding.subject: finding for finding in found}


def add(plan, name, specs=None, vcpus=2, memory_mb=1024, root_gb=0):
    plan.flavors.append(
        model.Flavor(name, vcpus, memory_mb, root_gb, extra_specs=specs or {})
    )


def test_each_kind_of_misfit_beside_its_twin():
    enabled = [
        'AggregateInstanceExtraSpecsFilter',
        'AggregateMultiTenancyIsolation',
        'ProviderOwnerFilter',
        'SMTPolicyFilter',
        'SomeVendorFilter',
    ]
    plan = clouds.Plan(
        filter_scheduler={'enabled_filters': enabled},
        pci={'alias': [ALIAS % ('card', '20b5'), ALIAS % ('other', '0001')]},
    )
    plan.modern('full')
    plan.guest('hog', 'full', pins=range(4), vcpus=4)
    plan.host('paged', shared='0-7', numa_nodes=2, huge_pages_1g=4, up=False)
    plan.host('lab', shared='0-7', traits=('CUSTOM_LAB',), disabled=True)
    pool = model.PCIPool('10de', '20b5', 1, tags={'dev_type': 'type-PCI'})
    plan.hosts['lab'] = dataclasses.replace(
        plan.hosts['lab'], pci_pools=(pool,)
    )
    plan.aggregate('theirs', 'lab', disk='ssd', filter_tenant_id='x')
    plan.device('lab', '_0000:84:00.0', 'OWNER_CYBORG', cyborg=True)
    for name, fits, misfits in (
        ('wide', {'vcpus': 8}, {'vcpus': 9}),
        ('disk', {'root_gb': 1}, {'root_gb': 10**6}),
        (
            'pinned',
            {'specs': clouds.PINNED, 'vcpus': 4},
            {'specs': clouds.PINNED, 'vcpus': 5},
        ),
        (
            'pages',
            {'specs': {**GIGA, 'hw:numa_nodes': '2'}, 'memory_mb': 8192},
            {'specs': GIGA, 'memory_mb': 8192},
        ),
        *(
            (name, {'specs': {key: good}}, {'specs': {key: bad}})
            for name, key, good, bad in (
                ('trait', 'trait:HW_CPU_X86_AVX', 'forbidden', 'required'),
                (
                    'metadata',
                    'aggregate_instance_extra_specs:disk',
                    'ssd',
                    'x',
                ),
                ('pci', 'pci_passthrough:alias', 'card:1', 'other:1'),
            )
        ),
        (
            'owner',
            {'specs': {'trait:CUSTOM_LAB': 'required'}},
            {'specs': {'resources:VGPU': '1'}},
        ),
    ):
        add(plan, f'{name}-fits', **fits)
        add(plan, name, **misfits)
    # Other checks name these two.
    add(plan, 'invalid', {'hw:cpu_policy': 'Dedicated'})
    add(plan, 'stranded', clouds.REQUIRE)
    found = judged(plan)
    assert set(found) == {
        *('wide', 'disk', 'pinned', 'pages'),
        *('trait', 'metadata', 'pci', 'owner'),
    }
    assert [n for n, f in found.items() if f.facts['fits_from_volume']] == [
        'disk'
    ]
    assert 'HW_CPU_X86_AVX' in found['trait'].message

    # A device in use is in no pool, and hides only its own kind.
    plan.guest('gamer', 'lab', specs={'pci_passthrough:alias': 'card:1'})
    add(plan, 'two-cards', {'pci_passthrough:alias': 'card:2'})
    add(plan, 'no-alias', {'pci_passthrough:alias': 'crad:1'})
    assert set(judged(plan)) == {*found, 'no-alias'}
    plan.guest('user', 'lab', specs={'pci_passthrough:alias': 'other:1'})
    assert 'pci' not in judged(plan)


def test_encrypted_memory_is_judged_with_an_image_that_suits_it():
    plan = clouds.Plan()
    plan.modern('host', traits=('HW_CPU_X86_AMD_SEV',))
    add(plan, 'sev', {'hw:mem_encryption': 'true'})
    assert 'MEM_ENCRYPTION_CONTEXT' in judged(plan)['sev'].message
    inventories = {
        **plan.providers['host'].inventories,
        'MEM_ENCRYPTION_CONTEXT': model.Inventory(15),
    }
    plan.change_provider('host', inventories=inventories)
    assert judged(plan) == {}


def test_hosts_that_differ_only_in_rack_and_use_are_one_kind():
    plan = clouds.Plan()
    for name in 'abc':
        plan.modern(name, disabled=name == 'b')
        plan.aggregate(f'rack-{name}', name, failure_domain=name)
    plan.guest('guest', 'a', pins=(0, 1))
    plan.aggregate('fast', 'c', disk='ssd')

    def kinds():
        return [h.name for h in emptied.of(index.Index(plan.cloud())).hosts]

    assert kinds() == ['a']
    add(plan, 'fast', {'disk': 'ssd'})
    assert kinds() == ['a', 'c']
