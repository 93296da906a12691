"""A query string of /allocation_candidates, taken apart."""

import collections
import dataclasses
import functools
import re
from urllib import parse

#: The tools put this in ``in_tree`` to mean the host that is being judged.
EACH_HOST = 'ffffffff-ffff-4fff-8fff-ffffffffffff'
_GROUP_KEY = re.compile(r'(resources|required|member_of|in_tree)(.*)')


@dataclasses.dataclass
class Group:
    resources: dict[str, int] = dataclasses.field(default_factory=dict)
    required: list[str] = dataclasses.field(default_factory=list)
    forbidden: list[str] = dataclasses.field(default_factory=list)
    #: A provider must be in one aggregate of each set.
    member_of: list[set[str]] = dataclasses.field(default_factory=list)
    not_member_of: set[str] = dataclasses.field(default_factory=set)
    in_tree: str | None = None

    def add_traits(self, text: str) -> None:
        for name in text.split(','):
            side = self.forbidden if name.startswith('!') else self.required
            side.append(name.lstrip('!'))


class Query:
    def __init__(self, text: str) -> None:
        #: What the compute node itself must and must not have.
        self.root = Group()
        #: By suffix.
        self.groups = collections.defaultdict[str, Group](Group)
        self.group_policy: str | None = None
        self.limit: int | None = None
        #: The keys and values that are not taken apart here.
        self.others: list[tuple[str, str]] = []
        for key, value in parse.parse_qsl(text, keep_blank_values=True):
            if key == 'limit':
                self.limit = int(value)
            elif key == 'group_policy':
                self.group_policy = value
            elif key == 'root_required':
                self.root.add_traits(value)
            elif found := _GROUP_KEY.fullmatch(key):
                self._add(self.groups[found[2]], found[1], value)
            else:
                self.others.append((key, value))

    @functools.cached_property
    def totals(self) -> dict[str, int]:
        """What all groups ask for, by resource class."""
        totals = collections.Counter[str]()
        for group in self.groups.values():
            totals.update(group.resources)
        return totals

    @staticmethod
    def _add(group: Group, kind: str, value: str) -> None:
        if kind == 'resources':
            for pair in filter(None, value.split(',')):
                name, _, amount = pair.partition(':')
                group.resources[name] = int(amount)
        elif kind == 'required':
            group.add_traits(value)
        elif kind == 'member_of':
            listed = set(value.lstrip('!').removeprefix('in:').split(','))
            if value.startswith('!'):
                group.not_member_of |= listed
            else:
                group.member_of.append(listed)
        else:
            group.in_tree = value
