"""The cloud file: a cloud in YAML, written by hand or by ``snapshot``."""

from collections.abc import Iterator
import contextlib
from typing import Any

from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import document
from nova_sched_ext.cloud.file import expansion
from nova_sched_ext.cloud.file import loader
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import saving
from nova_sched_ext.cloud.file import scalars
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.cloud.file import syntax

Path = loader.Path


@contextlib.contextmanager
def opened(path: Path) -> Iterator[scenario.Scenario]:
    """Read a file. An Invalid raised in the block gets its name and line."""
    with loader.yaml_file(path) as tree:
        with loader.collector_paused():
            found = expansion.expand(_decode(tree))
        del tree  # It is as large as the cloud.
        yield found


def load(path: Path) -> model.Cloud:
    """The cloud of a file, as it is before any of the file's requests.

    Only nova can place the guests under the key ``guests``. For such a file,
    use ``simulator.launch.load_cloud``.
    """
    with opened(path) as found:
        if found.residents:
            raise location.Invalid(
                'only the simulator can place guests in short form',
                ('guests',),
            )
        return found.cloud


def save(cloud: model.Cloud, path: Path) -> None:
    """Write a cloud, losing nothing. The file appears whole or not at all."""
    fields = codec.changed_fields(cloud)
    tree = {
        'version': document.VERSION,
        'options': codec.encode(fields.pop('options', {})),
        'snapshot': {
            # This is lazy, so that a large cloud is not in memory twice.
            name: map(codec.encode, value)
            if isinstance(value, tuple)
            else codec.encode(value)
            for name, value in fields.items()
        },
    }
    with saving.replacing(path) as stream:
        print(loader.FIRST_LINE, file=stream)
        syntax.write(tree, stream)
        print(loader.LAST_LINE, file=stream)


def _decode(tree: Any) -> document.Document:
    if not isinstance(tree, dict):
        raise location.Invalid(
            f'this is not a cloud file, which starts with '
            f'"version: {document.VERSION}"'
            if tree
            else 'the file is empty'
        )
    # The version comes first, since a later format has keys that would be
    # reported as mistakes.
    given = {location.plain_key(key): value for key, value in tree.items()}
    with location.under('version'):
        version = scalars.whole_number(given.get('version', '1'))
        if version != document.VERSION:
            raise location.Invalid(
                f'this release reads format version {document.VERSION}, not '
                f'{version}'
            )
    decoded: document.Document = codec.decoder(document.Document)(tree)
    return decoded
