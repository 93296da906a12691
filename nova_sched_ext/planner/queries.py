from nova_sched_ext.cloud import index
from nova_sched_ext.planner.candidates import causes
from nova_sched_ext.planner.candidates import parsing


class Query(causes.Causes):
    def __init__(self, text: str, cloud: index.Index) -> None:
        super().__init__(parsing.Query(text), cloud)
        self.limit = self._query.limit
