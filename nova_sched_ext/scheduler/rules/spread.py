"""A request's server group, and the cap on its members in one rack."""

import collections
from collections.abc import Iterable, Sequence
import functools

from oslo_log import log as logging

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.policy import spread
from nova_sched_ext.scheduler import aggregates
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.facts.base import PLACEMENT
from nova_sched_ext.scheduler.fields import field
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules import base

LOG = logging.getLogger(__name__)


class Group:
    """The group's members, read once for both the filter and the weigher."""

    def __init__(self, request: Request) -> None:
        self._request = request
        #: The failure domains of any host, offered by Placement or not.
        self.domains_of = functools.cache(self._find_domains)
        self.members = request.facts.members()
        # A Placement that is down has been logged already.
        if down := set(self.members.unreadable) - {PLACEMENT}:
            LOG.warning(
                'Cannot count every member of the server group: %s cannot '
                'be read. A failure domain cap refuses every host.',
                ', '.join(sorted(down)),
            )

    def _find_domains(self, host: str) -> spread.Domains:
        facts = self._request.facts
        return spread.domains_of(
            map(aggregates.metadata_of, facts.aggregates_of(host)),
            facts.settings.failure_domain_key,
            facts.default_zone,
        )

    def refresh(self) -> bool:
        """Read the members again; False if that failed."""
        fresh = self._request.facts.members()
        if fresh.unreadable:
            return False
        self.members = fresh
        return True

    def tally(
        self, heading_for: Iterable[tuple[str, str]] = ()
    ) -> spread.Tally:
        """The other members, this request's earlier picks included.

        :param heading_for: (guest, host) for picks that are not claimed yet.
        """
        places = dict(self.members.hosts)
        for guest, host in heading_for:
            places[guest] = {*places.get(guest, ()), host}
        tally = spread.Tally(self.domains_of)
        for hosts in places.values():
            tally.add(hosts)
        for pick in self._request.picks:
            tally.add([pick.host.name])
        return tally


class SpreadRule(base.Rule):
    filter_name = 'SpreadConstraintFilter'
    codes = (
        reasons.FAILURE_DOMAIN_FULL,
        reasons.FAILURE_DOMAIN_MISSING,
        reasons.GROUP_UNREADABLE,
        reasons.INVALID_HINT,
    )
    depends_on = (
        model.Depends.FLAVOR
        | model.Depends.HINTS
        | model.Depends.GROUP
        | model.Depends.GUEST
    )
    spans_hosts = True

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._limit: int | None = None
        #: Set if a first boot must fail, whatever the host.
        self.invalid: model.Refusal | None = None
        self._tally: spread.Tally | None = None
        self._picks_tallied = 0
        self._verdicts: dict[spread.Domains, model.Refusal | None] = {}
        if field(request.spec, 'instance_group') is not None:
            self._read_cap()

    def _read_cap(self) -> None:
        spec = self.request.spec
        cap = spread.read_cap(
            field(spec, 'scheduler_hints') or {},
            field(spec.flavor, 'extra_specs') or {},
        )
        self._limit = cap.limit
        if not cap.invalid:
            return
        keys = ', '.join(cap.invalid)
        if self.request.facts.is_move():
            # A guest's hints cannot be edited, so a refusal would keep it from
            # ever moving.
            LOG.warning(
                'Ignoring the invalid %s stored with instance %s.',
                keys,
                self.request.guest,
            )
        else:
            self.invalid = model.Refusal(
                reasons.INVALID_HINT, {'key': keys}, lasting=True
            )

    @property
    def applies(self) -> bool:
        return self._limit is not None or self.invalid is not None

    def judge(self, host: Host) -> model.Refusal | None:
        if self.invalid or self._limit is None:
            return self.invalid
        group = self.request.once(Group)
        if host.name == group.members.source:
            return None
        if group.members.unreadable:
            return model.Refusal(
                reasons.GROUP_UNREADABLE,
                {'down': ', '.join(group.members.unreadable)},
                lasting=True,
            )
        domains, tally = group.domains_of(host.name), self._current_tally()
        if domains not in self._verdicts:
            source = group.members.source
            self._verdicts[domains] = spread.judge_cap(
                domains,
                tally.per_domain,
                limit=self._limit,
                joining=self._joining(),
                already_in=group.domains_of(source) if source else frozenset(),
            )
        return self._verdicts[domains]

    def precheck(self, host: Host) -> model.Refusal | None:
        # If an earlier claim was given back, the members have been counted
        # again since the filter ran.
        return self.judge(host)

    def confirm(
        self, host: Host, candidate: Candidate, *, claimed: bool
    ) -> model.Refusal | None:
        if not self.request.once(Group).refresh():
            return None
        self._tally = None
        return self.judge(host)

    def admits_alternate(
        self,
        option: base.Option,
        own: Sequence[base.Option],
        others: Sequence[base.Option],
    ) -> bool:
        if self._limit is None:
            return True
        group = self.request.once(Group)
        if option[0].name == group.members.source:
            return True
        domains_of = group.domains_of
        places = [host.name for host, _ in own]
        if group.members.source:
            places.append(group.members.source)
        worst = collections.Counter(self._current_tally().per_domain)
        for host, _ in others:
            worst.update(domains_of(host.name))
        refusal = spread.judge_cap(
            domains_of(option[0].name),
            worst,
            limit=self._limit,
            already_in=frozenset().union(*map(domains_of, places)),
        )
        return refusal is None

    def _joining(self) -> int:
        # Nova gives all of a multi-create's guests the same alternates. With
        # no hook to drop some later, each must be able to take every guest.
        if (
            self.request.choosing_alternates
            and not self.request.facts.supervised
        ):
            return len(self.request.picks)
        return 1

    def _current_tally(self) -> spread.Tally:
        picks = len(self.request.picks)
        if self._tally is None or self._picks_tallied != picks:
            self._tally = self.request.once(Group).tally()
            self._picks_tallied = picks
            self._verdicts.clear()
        return self._tally
