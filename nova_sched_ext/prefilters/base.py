"""The base class of the ``nova_sched_ext.prefilters`` entry points."""

import abc

from nova_sched_ext.scheduler.query import Query
from nova_sched_ext.scheduler.request import Request
from nova_sched_ext.scheduler.rules.base import Rule


class Prefilter(abc.ABC):
    """Shared by all threads, so it keeps no state."""

    #: The filter that must be enabled, if any.
    filter_name: str | None = None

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

    def amend(self, query: Query, request: Request) -> None:
        request.once(self.rule).amend_query(query)
