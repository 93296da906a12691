"""How far a maintenance has got, saved so that a kill loses nothing."""

from collections.abc import Iterable, Iterator, Mapping
import contextlib
import dataclasses
import datetime
import fcntl
import hashlib
import json
import os
import secrets
import socket
from typing import IO, Any, Literal

from nova_sched_ext import errors
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud import reading
from nova_sched_ext.cloud.file import codec
from nova_sched_ext.cloud.file import loader
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import saving
from nova_sched_ext.operations.apply import plan_file
from nova_sched_ext.operations.maintain import timing

VERSION = 1
_NAME_LENGTH, _HASH_LENGTH = 40, 12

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
    #: The moves that may be under way, or that left a guest in ERROR.
    plan: plans.Plan | None = None
    #: For each host that was taken, its disabled reason without the owner.
    reasons: Mapping[str, str] = dataclasses.field(default_factory=dict)
    measured: timing.Measured = timing.Measured()


def default_path(nodes: Iterable[str]) -> str:
    """Where a run without --state leaves what its repetition must know."""
    home = os.environ.get('XDG_STATE_HOME') or '~/.local/state'
    folder = os.path.join(os.path.expanduser(home), 'nova-sched-ext')
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
    except OSError as error:
        raise errors.Error(
            f'Cannot create {folder}: {error.strerror}. Give --state FILE.'
        ) from None
    return os.path.join(folder, f'maintain-{_hash(*sorted(nodes))}.json')


class StateFile:
    """A missing file is a maintenance that has not begun."""

    def __init__(self, path: str) -> None:
        # Two names for one file must lead to the same locks.
        self.path = os.path.realpath(path)
        #: What the programs print. A file outlives a terminal and a pipe.
        self.log_path = f'{self.path}.log'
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

    def forget_progress(self) -> None:
        """Keeps only the moves under way, and the reasons to restore."""
        saved = self.saved
        self.saved = Saved(
            VERSION, {}, {}, plan=saved.plan, reasons=saved.reasons
        )

    def begin(self, nodes: Mapping[str, str], program: str) -> None:
        """Saves what a run is for, beside what earlier runs saved."""
        now = datetime.datetime.now(datetime.timezone.utc)
        self.save(
            nodes={**self.saved.nodes, **nodes},
            began_at=self.saved.began_at or reading.timestamp(now),
            program=self.saved.program if self.at('done') else program,
        )

    def at(self, *stages: Stage) -> list[str]:
        return [h for h, stage in self.saved.stages.items() if stage in stages]

    def set_stage(self, stage: Stage | None, *hosts: str) -> None:
        """None forgets the hosts."""
        stages = {h: s for h, s in self.saved.stages.items() if h not in hosts}
        if stage:
            stages.update(dict.fromkeys(hosts, stage))
        self.save(stages=stages)

    def save(self, **changes: Any) -> None:
        """The file is replaced whole, so no kill leaves half of one."""
        saved = dataclasses.replace(self.saved, **changes)
        with saving.replacing(self.path) as stream:
            print(json.dumps(dataclasses.asdict(saved), indent=2), file=stream)
        self.saved = saved

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other runs off this file. The lock ends with the process."""
        with self._lock_file('lock') as stream:
            if not _try_to_lock(stream):
                raise errors.Error(
                    f'Another "maintain" is using {self.path}. Wait for it '
                    'to end, or stop it.'
                )
            yield

    def program_lock(self) -> IO[bytes] | None:
        """None while programs run. Any open copy of it holds the lock."""
        stream = self._lock_file('program-lock')
        if _try_to_lock(stream):
            return stream
        stream.close()
        return None

    def programs_are_running(self) -> bool:
        if lock := self.program_lock():
            lock.close()
        return lock is None

    def owner(self) -> str:
        """The name under which runs with this file hold hosts.

        It is derived from the program lock, because only a run that has that
        very lock file can tell whether the owner's programs have ended.
        """
        with self._lock_file('program-lock') as stream:
            if not stream.tell():
                stream.write(secrets.token_hex().encode())
            stream.seek(0)
            secret, machine = stream.read().hex(), socket.gethostname()
        return f'{machine[:_NAME_LENGTH]}/{_hash(machine, self.path, secret)}'

    def _lock_file(self, suffix: str) -> IO[bytes]:
        if os.path.exists(self.path) and not os.path.isfile(self.path):
            raise errors.Error(f'{self.path}: this is not a regular file')
        try:
            return open(f'{self.path}.{suffix}', 'a+b')
        except OSError as error:
            raise errors.Error(
                f'Cannot write {error.filename}: {error.strerror}'
            ) from None


def _hash(*parts: str) -> str:
    text = os.fsencode('\0'.join(parts))
    return hashlib.sha256(text).hexdigest()[:_HASH_LENGTH]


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
