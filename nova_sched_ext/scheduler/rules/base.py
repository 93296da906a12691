"""What the filters and the hook expect of a rule."""

import abc
from collections.abc import Sequence

from nova_sched_ext import model
from nova_sched_ext import reasons
from nova_sched_ext.scheduler.candidates import Candidate
from nova_sched_ext.scheduler.host import Host
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request

UNPROVEN = model.Refusal(reasons.PLACEMENT_UNAVAILABLE)

Option = tuple[Host, Candidate]


class Rule(abc.ABC):
    """One rule for one request.

    Each request gets a new object, so a rule may keep state.
    """

    #: The name of its filter in ``enabled_filters``.
    filter_name = ''
    #: The codes that it refuses hosts with.
    codes: tuple[str, ...] = ()
    #: Those of them that mean a lack of room. The user may then be told
    #: ``no-capacity``.
    room_codes: tuple[str, ...] = ()
    #: The parts of the request that ``judge`` reads. The tools reuse a verdict
    #: for every guest that is the same in those parts.
    depends_on = model.Depends.ANYTHING
    #: Whether a guest placed on one host can change the verdict on another. If
    #: not, a host is judged again only after its own guests have changed.
    spans_hosts = False

    def __init__(self, request: Request) -> None:
        self.request = request
        #: For each host that passed, how many of this request's guests it had
        #: then.
        self.passed: dict[Host, int] = {}

    @property
    def applies(self) -> bool:
        """False if the rule has nothing to say about this pass."""
        return True

    def amend_query(self, query: Query) -> None:
        """Keep hosts that ``judge`` would refuse out of Placement's answer.

        A ``RulePrefilter`` calls it, once for each query.
        """
        return None

    @abc.abstractmethod
    def judge(self, host: Host) -> model.Refusal | None:
        """Judge a host. May prune or amend its candidates."""

    def hosts_to_rejudge(self) -> list[Host]:
        """Refused hosts that ``judge`` should look at again, at more cost.

        It is called if fewer hosts have passed than the request has guests.
        """
        return []

    def precheck(self, host: Host) -> model.Refusal | None:
        """Object just before a claim, from what is known already. No I/O."""
        return None

    def confirm(
        self, host: Host, candidate: Candidate, *, claimed: bool
    ) -> model.Refusal | None:
        """Judge the chosen host by a fresh read, to catch parallel requests.

        If the read fails, return None: ``judge`` has already passed the host.

        :param claimed: whether Placement holds the candidate already.
        """
        return None

    def has_room_for(
        self, host: Host, candidate: Candidate, guests: int
    ) -> bool:
        """Whether a host that passed would take this many such guests.

        Only the ranking uses the answer, so it never refuses a host.
        """
        return True

    def admits_alternate(
        self, option: Option, own: Sequence[Option], others: Sequence[Option]
    ) -> bool:
        """May a guest keep this alternate host?

        :param own: the guest's pick and its alternates so far.
        :param others: the alternates of the other guests, which may all be
            used at once.
        """
        return True
