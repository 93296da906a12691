"""How far a maintenance has got, saved so that a kill loses nothing."""

from collections.abc import Callable, Iterator, Mapping
import contextlib
import dataclasses
import datetime
import fcntl
import json
import os
from typing import IO, Literal

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import loader
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import saving
from nova_sched_ext.operations.apply import plan_file

VERSION = 1

#: A host is ``emptying`` from just before it is disabled, ``started`` from
#: just before the program starts, ``returning`` once the program has
#: succeeded, and ``done`` once it is back in service.
Stage = Literal['emptying', 'started', 'returning', 'done']


@dataclasses.dataclass(frozen=True)
class Saved:
    maintain_version: int
    #: The compute node UUID of each host. They tell one cloud from another.
    nodes: Mapping[str, str]
    stages: Mapping[str, Stage]
    #: When the first run began, and the program that it was given.
    began_at: str = ''
    program: str = ''
    #: Why the program last failed, by host.
    failures: Mapping[str, str] = dataclasses.field(default_factory=dict)
    #: The moves that may be under way.
    plan: plans.Plan | None = None


class StateFile:
    """A missing file is a maintenance that has not begun."""

    def __init__(self, path: str) -> None:
        # Two names for one file must lead to the same locks.
        self.path = os.path.realpath(path)
        self.saved = Saved(VERSION, {}, {})

    def load(self) -> None:
        if not os.path.exists(self.path):
            return
        advice = (
            'Restore the state file, or give a new --state and name only the '
            'hosts that are not done.'
        )
        try:
            with loader.json_file(self.path, 'state file') as tree:
                self.saved = _decode(tree)
        except errors.Error as error:
            raise errors.Error(f'{error}\n{advice}') from None

    def check_cloud(self, nodes: Mapping[str, str]) -> None:
        """:param nodes: the host of each of the cloud's compute nodes."""
        known, names = self.saved.nodes, set(nodes.values())
        other = f'{self.path} is the state file of another cloud'
        for host, uuid in known.items():
            if host in names and nodes.get(uuid) != host:
                raise errors.Error(
                    f'{other}: here host {host!r} is not compute node {uuid}.'
                )
        # Some hosts may have been retired since.
        if known and names.isdisjoint(known):
            raise errors.Error(f'{other}: this one has none of its hosts.')

    def begin(self, nodes: Mapping[str, str], program: str) -> None:
        """Saves what a run is for, beside what earlier runs saved."""
        now = datetime.datetime.now(datetime.timezone.utc)
        self.save(
            dataclasses.replace(
                self.saved,
                nodes={**self.saved.nodes, **nodes},
                began_at=self.saved.began_at or reading.timestamp(now),
                program=self.saved.program or program,
            )
        )

    def at(self, *stages: Stage) -> list[str]:
        return [h for h, stage in self.saved.stages.items() if stage in stages]

    def set_stage(self, stage: Stage | None, *hosts: str) -> None:
        """None forgets the hosts."""
        stages = {h: s for h, s in self.saved.stages.items() if h not in hosts}
        if stage:
            stages.update(dict.fromkeys(hosts, stage))
        self.save(dataclasses.replace(self.saved, stages=stages))

    def save(self, saved: Saved) -> None:
        """The file is replaced whole, so no kill leaves half of one."""
        with saving.replacing(self.path) as stream:
            print(json.dumps(dataclasses.asdict(saved), indent=2), file=stream)
        self.saved = saved

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """For one run. The kernel lifts the lock when a process dies."""
        with self._lock_file('lock') as stream:
            if not _try_to_lock(stream):
                raise errors.Error(
                    f'Another "maintain" is using {self.path}. Wait for it '
                    'to end, or stop it.'
                )
            yield

    @contextlib.contextmanager
    def program_lock(
        self, before_waiting: Callable[[], None] = lambda: None
    ) -> Iterator[int]:
        """A descriptor that holds the lock for as long as any copy is open."""
        with self._lock_file('program-lock') as stream:
            if not _try_to_lock(stream):
                before_waiting()
                fcntl.flock(stream, fcntl.LOCK_EX)
            yield stream.fileno()

    def _lock_file(self, suffix: str) -> IO[bytes]:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise errors.Error(f'{self.path}: this is not a regular file')
        try:
            return open(f'{self.path}.{suffix}', 'ab')
        except OSError as error:
            raise errors.Error(
                f'Cannot write {error.filename}: {error.strerror}'
            ) from None


def _try_to_lock(stream: IO[bytes]) -> bool:
    try:
        fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _decode(tree: object) -> Saved:
    version = tree.get('maintain_version') if isinstance(tree, dict) else None
    if version is None:
        raise location.Invalid('this is no state file of "maintain"')
    if version != str(VERSION):
        raise location.Invalid(
            f'this release reads state files of version {VERSION}, not '
            f'{location.quote(str(version))}'
        )
    saved: Saved = codec.decoder(Saved)(tree)
    for host in saved.stages:
        if host not in saved.nodes:
            raise location.Invalid('"nodes" lacks this host', ('stages', host))
    if saved.plan:
        plan_file.check(saved.plan)
    return saved
