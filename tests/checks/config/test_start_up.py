"""Each verdict, beside the start-up of nova's compute manager and driver."""

import json
import os
import pathlib
import random
import tempfile
from unittest import mock

import fixtures
from nova import exception
from nova import objects
from nova import test
from nova.compute import manager
from nova.compute import pci_placement_translator
import nova.conf
from nova.pci import request
from nova.pci import whitelist
from nova.tests import fixtures as nova_fixtures
from nova.tests.fixtures import libvirt as fakelibvirt
from oslo_config import cfg
import pytest

from nova_sched_ext.checks import config
from nova_sched_ext.checks import nova_adapter
from nova_sched_ext.checks.config import options
from tests.checks.config import cases
from tests.checks.config import start_up

pytestmark = pytest.mark.core

CONF = nova.conf.CONF
FILES = int(os.environ.get('NSE_CONFIG_FILES', 100))
#: The values of which random files are made.
CHOICES = {
    'virt_type': ('kvm', 'qemu', 'lxc'),
    'cpu_mode': ('none', 'custom', 'host-model'),
    'cpu_models': ('', 'Penryn'),
    'images_type': ('rbd', 'qcow2'),
    'file_backed_memory': (0, 256, 4096),
    'reserved_host_memory_mb': (0, 1024),
    'ram_allocation_ratio': (1.0, 1.5),
    'max_disk_devices_to_attach': (-1, 0, 9),
    **{
        name: (True, False)
        for name, option in options.COMPUTE.items()
        if isinstance(option.default, bool)
    },
}


class _Started(Exception):
    """Nova's checks are over, and it has begun to read its database."""


def _forget_aliases():
    if hasattr(request.get_alias_from_config, 'cache_clear'):
        request.get_alias_from_config.cache_clear()


class StartUp(test.NoDBTestCase):
    def setUp(self):
        super().setUp()
        self.useFixture(nova_fixtures.LibvirtFixture())
        host = fakelibvirt.HostInfo(cpu_nodes=2, cpu_sockets=1, cpu_cores=2)
        connection = fakelibvirt.Connection(
            'qemu:///system',
            version=fakelibvirt.FAKE_LIBVIRT_VERSION,
            hv_version=fakelibvirt.FAKE_QEMU_VERSION,
            host_info=host,
        )
        driver = 'nova.virt.libvirt.driver'
        # The machine has whatever the files may ask for.
        for name, value in {
            'nova.virt.libvirt.host.Host.get_connection': connection,
            'nova.pci.utils.get_function_by_ifname': (None, False),
            'nova.pci.utils.is_physical_function': False,
            'nova.objects.InstanceList.get_by_host': [],
            f'{driver}.pwd.getpwnam': None,
            f'{driver}.grp.getgrnam': None,
            f'{driver}.linuxscsi.LinuxSCSI.is_multipath_running': True,
            f'{driver}.LibvirtDriver._get_vpmems_on_host': {
                f'ns{n}': objects.LibvirtVPMEMDevice() for n in range(3)
            },
        }.items():
            self.useFixture(fixtures.MockPatch(name, return_value=value))
        self.useFixture(
            fixtures.MockPatch('nova.virt.libvirt.host.Host.supports_vtpm')
        )
        self.useFixture(
            fixtures.MockPatch('nova.virt.libvirt.host.Host.initialize')
        )
        self.addCleanup(_forget_aliases)
        self.folder = self.useFixture(fixtures.TempDir()).path

    def _clear_attrs(self):
        """Nova would drop every public attribute, and pytest needs one."""

    def nova_starts(self, path):
        CONF([], default_config_files=[path], default_config_dirs=[])
        CONF.set_default('compute_driver', 'libvirt.LibvirtDriver')
        CONF.clear_override('compute_driver')
        _forget_aliases()
        try:
            compute = manager.ComputeManager()
            with mock.patch.object(
                compute, '_sanity_check_new_host', side_effect=_Started
            ):
                compute.init_host(None)
        except _Started:
            return self.nova_reports(compute.driver)
        except (exception.NovaException, cfg.Error, SystemExit):
            return False
        except (AttributeError, TypeError) as error:
            # For a vendor_id that is a number, and a driver that is a module.
            self.assertRegex(str(error), "'strip'|'module' object")
            return False

    def nova_reports(self, driver):
        """The steps of its first report that depend on the files alone."""
        try:
            if CONF.pci.report_in_placement:
                pci_placement_translator.ensure_no_dev_spec_with_devname(
                    whitelist.Whitelist(CONF.pci.device_spec).specs
                )
            if hasattr(driver, '_get_host_numa_topology'):
                driver._get_host_numa_topology()
        except (exception.NovaException, cfg.Error):
            return False
        return True

    def verdicts(self, text):
        """Whether nova starts, and what check-config finds."""
        with tempfile.NamedTemporaryFile('w', dir=self.folder) as file:
            print(text, file=file, flush=True)
            found = config.check_files([file.name])
            starts = self.nova_starts(file.name)
        return starts, [(f.code, f.severity, f.line) for f in found]

    def test_fine_for_nova_is_fine(self):
        for text in start_up.FINE:
            self.assertEqual((True, []), self.verdicts(text), text)

    def test_nova_starts_despite_a_warning(self):
        for text, code, line in start_up.WARNINGS:
            expected = True, [(code, 'warning', line)]
            self.assertEqual(expected, self.verdicts(text), text)

    def test_nova_refuses_a_failure(self):
        for text, code, line in start_up.FAILURES:
            expected = False, [(code, 'failure', line)]
            self.assertEqual(expected, self.verdicts(text), text)

    def test_what_depends_on_the_release(self):
        starts, found = self.verdicts(start_up.RESERVE_BESIDE_FILE_BACKING)
        severity = 'warning' if starts else 'failure'
        self.assertEqual([('options-conflict', severity, 2)], found)
        starts, found = self.verdicts(start_up.ONE_TIME_USE_UNREPORTED)
        expected = [] if starts else [('option-missing', 'failure', 2)]
        self.assertEqual(expected, found)

    def test_random_device_specs(self):
        rng, outcomes = random.Random(0), set()
        numbers = '0', '0a', '1F', '20', '100', '8086', '10000', '*', '', 'g'
        for _ in range(10 * FILES):
            parts = rng.choices(numbers, k=rng.randint(1, 4))
            fields = {
                'vendor_id': rng.choice([*numbers, 8086]),
                'product_id': rng.choice([*numbers, None]),
                'devname': 'eth9',
                'address': rng.choice(
                    [
                        ':'.join(parts),
                        f'{":".join(parts)}.{rng.choice("078*x ")}',
                        {'bus': rng.choice(['0[a-f]', '0[', '*', 4])},
                        [parts[0]],
                    ]
                ),
            }
            spec = dict(rng.sample(list(fields.items()), rng.randint(1, 2)))
            try:
                whitelist.Whitelist([json.dumps(spec)])
                refused = False
            except (exception.NovaException, AttributeError, TypeError):
                refused = True
            path = cases.write(
                pathlib.Path(self.folder), start_up.spec(**spec)
            )
            self.assertEqual(refused, bool(config.check_files([path])), spec)
            outcomes.add(refused)
        self.assertEqual({True, False}, outcomes)

    def test_random_files(self):
        rng, outcomes = random.Random(0), set()
        for _ in range(FILES):
            text = ''.join(
                f'[{options.ALL[n].section}]\n{n} = {rng.choice(CHOICES[n])}\n'
                for n in rng.sample(list(CHOICES), rng.randint(2, 7))
            )
            starts, found = self.verdicts(text)
            failed = any(severity == 'failure' for _, severity, _ in found)
            self.assertEqual(starts, not failed, text)
            outcomes.add(starts)
        self.assertEqual({True, False}, outcomes)


def test_types_and_defaults_are_novas():
    for name, (section, ours, default) in options.COMPUTE.items():
        key = section, name
        novas = nova_adapter.options()[key]
        assert (type(ours), default) == (type(novas.type), novas.default), key
        assert vars(ours).get('min') == vars(novas.type).get('min'), key
        choices = [
            set(vars(t).get('choices') or ()) for t in (ours, novas.type)
        ]
        assert choices[0] == choices[1], key
        old = {(key[0], each.name) for each in novas.deprecated_opts}
        assert old == {
            k for k, new in options.DEPRECATED.items() if new == name
        }
