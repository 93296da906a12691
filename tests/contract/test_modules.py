"""Each name taken from nova exists, and accepts what the package passes."""

import inspect

from nova import objects
import nova.conf
import pytest

from nova_sched_ext import conf
from tests.contract import uses

pytestmark = pytest.mark.core

USES = uses.find()
# This one is oslo.config's, and exists only once the files are parsed.
USES.pop('nova.conf.CONF.config_file', None)


@pytest.fixture(scope='module', autouse=True)
def _registered():
    objects.register_all()
    conf.register_opts(nova.conf.CONF)


def problems(name, its_uses):
    try:
        target = uses.resolve(name)
    except (AttributeError, ImportError):
        return [f'{use.place} uses {name}, which is gone' for use in its_uses]
    found = []
    for use in its_uses:
        if use.call is None:
            continue
        count, keywords = use.call
        signature = inspect.signature(target)
        bind = signature.bind_partial if use.unpacks else signature.bind
        try:
            bind(*[None] * count, **dict.fromkeys(keywords))
        except TypeError as error:
            found.append(f'{use.place} calls {name}{signature}: {error}')
        if inspect.isclass(target) and hasattr(target, 'obj_fields'):
            # A versioned object takes any keyword, and ignores a stray one.
            found += [
                f'{use.place} sets {name}.{keyword}, which is no field'
                for keyword in keywords
                if keyword != 'context' and not hasattr(target, keyword)
            ]
    return found


@pytest.mark.parametrize('name', USES)
def test_name(name):
    assert problems(name, USES[name]) == []


def test_a_changed_nova_is_noticed(tmp_path):
    (tmp_path / 'module.py').write_text(
        'from nova import objects\n'
        'from nova.virt import hardware as hw\n'
        'hw.parse_cpu_spec(hw.removed, renamed=1)\n'
        'objects.NUMACell(id=0, dropped=1)\n'
    )
    found = uses.find(tmp_path)
    assert [name for name in found if problems(name, found[name])] == [
        'nova.objects.NUMACell',
        'nova.virt.hardware.parse_cpu_spec',
        'nova.virt.hardware.removed',
    ]
