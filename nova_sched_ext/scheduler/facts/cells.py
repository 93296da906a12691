"""One request's reads of the cells' databases."""

from collections.abc import Callable, Collection
from typing import Any

from nova import context as nova_context

from nova_sched_ext.scheduler.request_state import RequestState


class Cells:
    """Asks a cell that is down only once, since each try takes a time-out."""

    def __init__(self, request: RequestState) -> None:
        self._down: set[str] = set()

    def ask(
        self, cells: Collection[Any], read: Callable[[Any], Any]
    ) -> tuple[list[Any], list[Any]]:
        """The answers of the cells that are up, and the cells that are not."""
        answers = []
        if up := [cell for cell in cells if cell.uuid not in self._down]:
            results = nova_context.scatter_gather_cells(
                nova_context.get_admin_context(),
                up,
                nova_context.CELL_TIMEOUT,
                read,
            )
            for uuid, result in results.items():
                if nova_context.is_cell_failure_sentinel(result):
                    self._down.add(uuid)
                else:
                    answers.append(result)
        return answers, [cell for cell in cells if cell.uuid in self._down]
