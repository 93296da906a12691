"""The base class of the ``nova_sched_ext.prefilters`` entry points."""

import abc

from nova_sched_ext import model
from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.base import Rule


class Prefilter(abc.ABC):
    """Shared by all threads, so it keeps no state."""

    #: The filter that must be enabled, if any.
    filter_name: str | None = None
    #: The parts of the request that ``amend`` reads.
    depends_on = model.Depends.ANYTHING

    def acts_on(self, request: Request) -> bool:
        return request.settings.enforcing and (
            self.filter_name is None or request.is_enabled(self.filter_name)
        )

    @abc.abstractmethod
    def amend(self, query: Query, request: Request) -> None:
        """Change a query in place. A pinned guest's request makes two."""


class RulePrefilter(Prefilter):
    """Runs a rule's ``amend_query`` whenever the rule's filter is enabled."""

    rule: type[Rule]

    def __init_subclass__(cls) -> None:
        cls.filter_name = cls.rule.filter_name or None
        cls.depends_on = cls.rule.depends_on

    def amend(self, query: Query, request: Request) -> None:
        request.once(self.rule).amend_query(query)
