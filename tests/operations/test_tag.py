"""``tag`` against real Placement, alone and racing another writer."""

from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import writer
from tests import clouds
from tests.clouds import command


def gpus(**options):
    plan = clouds.Plan(**options)
    plan.modern('host')
    plan.device('host', '_pci_0000_81_00_0', 'CUSTOM_KEPT')
    return plan


MDEV = 'host_pci_0000_81_00_0'


def traits(site, name):
    (provider,) = (p for p in site.cloud.providers if p.name == name)
    path = f'/resource_providers/{provider.uuid}/traits'
    return set(placement.Client(site.placement).get(path)['traits'])


def write(site, url, change):
    client = placement.Client(site.placement)
    reply = client.get(url)
    client.put(url, {**reply, 'traits': list(change(set(reply['traits'])))})


def tag(*options):
    outcome = command('tag', '--format', 'json', *options)
    steps = {step['provider']: step for step in outcome.json['changes']}
    return outcome.status, steps


def test_plan_then_apply_then_nothing():
    plan = gpus()
    plan.device('host', '_FakeDevice', holds='FPGA', cyborg=True)
    plan.device('host', '_0000:82:00.0', 'COMPUTE_MANAGED_PCI_DEVICE')
    plan.device('host', '_amd_sev', holds='MEM_ENCRYPTION_CONTEXT')
    plan.device('host', '_0000:83:00.0')
    plan.device('host', '_pci_0000_84_00_0', cyborg=True)
    plan.device('host', '_done', 'OWNER_CYBORG')
    plan.device('host', ':agent', holds=None)
    with plan.running() as site:
        status, planned = tag()
        assert 'add --apply' in command('tag').out
        assert traits(site, MDEV) == {'CUSTOM_KEPT'}
        assert status == 3
        assert {name: s['trait'] for name, s in planned.items()} == {
            MDEV: 'OWNER_NOVA',
            'host_FakeDevice': 'OWNER_CYBORG',
            'host_0000:82:00.0': 'OWNER_NOVA',
            'host_amd_sev': 'OWNER_NOVA',
            'host_0000:83:00.0': None,
            'host_pci_0000_84_00_0': None,
        }
        assert tag('--apply')[0] == 3
        assert traits(site, MDEV) == {'CUSTOM_KEPT', 'OWNER_NOVA'}
        assert traits(site, 'host_FakeDevice') == {'OWNER_CYBORG'}
        assert traits(site, 'host_0000:83:00.0') == set()
        status, again = tag('--apply')
    assert status == 3
    assert [step['status'] for step in again.values()] == ['skipped'] * 2


def test_custom_smt_trait():
    plan = clouds.Plan(nova_sched_ext={'smt_trait': 'CUSTOM_HT'})
    plan.modern('threads', smt=True)
    plan.modern('cores')
    with plan.running() as site:
        before = traits(site, 'threads')
        assert command('audit').status == 3
        assert tag('--apply')[0] == 0
        assert traits(site, 'threads') == before | {'CUSTOM_HT'}
        assert 'CUSTOM_HT' not in traits(site, 'cores')
        assert command('audit').status == 0
        assert command('tag').out == 'Nothing to do.\n'


def test_concurrent_traits_are_kept():
    added = ['HW_GPU_API_VULKAN', 'HW_GPU_API_DXVA', 'HW_CPU_X86_AVX']
    waiting = list(added)

    def rival(url):
        if waiting:
            write(site, url, lambda present: present | {waiting.pop()})

    with gpus().running() as site, clouds.before_writes(site, rival):
        assert tag('--apply')[0] == 0
        assert traits(site, MDEV) == {'CUSTOM_KEPT', 'OWNER_NOVA', *added}


def test_write_that_is_undone_later_is_made_again():
    plan = gpus()
    plan.device('host', '_pci_0000_82_00_0')
    urls = []

    def stale_rival(url):
        urls.append(url)
        if len(urls) == 2:
            write(site, urls[0], lambda present: {'CUSTOM_KEPT'})

    with plan.running() as site, clouds.before_writes(site, stale_rival):
        assert tag('--apply')[0] == 0
        assert traits(site, MDEV) == {'CUSTOM_KEPT', 'OWNER_NOVA'}
    assert len(urls) == 3


def test_owner_set_meanwhile_is_respected():
    def rival(url):
        write(site, url, lambda present: present | {'OWNER_CYBORG'})

    with gpus().running() as site, clouds.before_writes(site, rival):
        assert tag('--apply')[1][MDEV]['status'] == 'skipped'
        assert traits(site, MDEV) == {'CUSTOM_KEPT', 'OWNER_CYBORG'}


def test_provider_deleted_meanwhile():
    def rival(url):
        site.placement.delete(url.removesuffix('/traits'))

    with gpus().running() as site, clouds.before_writes(site, rival):
        status, steps = tag('--apply')
    assert (status, steps[MDEV]['status']) == (3, 'skipped')


def test_endless_contention_is_an_error(monkeypatch):
    monkeypatch.setattr(writer, 'ATTEMPTS', 2)

    def rival(url):
        write(site, url, lambda present: present ^ {'HW_CPU_X86_AVX'})

    with gpus().running() as site, clouds.before_writes(site, rival):
        status, steps = tag('--apply')
    assert (status, steps[MDEV]['status']) == (1, 'failed')
