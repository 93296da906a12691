"""A State as Placement would describe it beside its candidates."""

from collections.abc import Iterator, Mapping
from typing import Any

from nova_sched_ext.cloud import index
from nova_sched_ext.evaluator.state import State


class Summaries(Mapping[str, Any]):
    """Placement's provider summaries, each made when it is asked for."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._made: dict[str, tuple[int, Any]] = {}

    def __getitem__(self, uuid: str) -> Any:
        state = self._state
        provider = state.providers[uuid]
        version = state.versions[provider.root]
        made_at, summary = self._made.get(uuid, (None, None))
        if made_at != version:
            summary = {
                'resources': {
                    name: {
                        'used': state.usage[uuid, name],
                        'capacity': index.capacity(inventory),
                    }
                    for name, inventory in provider.inventories.items()
                },
                'traits': provider.traits,
                'parent_provider_uuid': provider.parent,
                'root_provider_uuid': provider.root,
            }
            self._made[uuid] = version, summary
        return summary

    def __iter__(self) -> Iterator[str]:
        return iter(self._state.providers)

    def __len__(self) -> int:
        return len(self._state.providers)
