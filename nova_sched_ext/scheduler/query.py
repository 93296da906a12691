"""An allocation candidate query on its way to Placement."""

from collections.abc import Iterator
import copy
from typing import Any

#: The private parts of nova's ResourceRequest that this module needs.
NOVA_ATTRIBUTES = ('_rg_by_id', '_root_required', '_root_forbidden', '_limit')


class Query:
    """A copy of nova's ResourceRequest, to be amended.

    The original shares sets with the request spec, which must not change.
    """

    def __init__(self, resources: Any) -> None:
        self.resources = copy.deepcopy(resources)

    def groups(self) -> Iterator[tuple[str, Any]]:
        """Each suffix and its RequestGroup; ``''`` is the unsuffixed one."""
        for suffix, group in self.resources._rg_by_id.items():
            yield suffix or '', group

    def host_trait(self, trait: str) -> bool | None:
        """True if the compute node must have it, False if it must not."""
        wanted, unwanted = self._host_traits()
        return trait in wanted if trait in wanted | unwanted else None

    def set_host_trait(self, trait: str, *, required: bool) -> None:
        """Require or forbid a trait of the compute node."""
        wanted, unwanted = self._host_traits()
        (wanted if required else unwanted).add(trait)

    def drop_trait(self, trait: str) -> None:
        for pair in self._trait_sets():
            for traits in pair:
                traits.discard(trait)

    def rename_trait(self, old: str, new: str) -> None:
        for pair in self._trait_sets():
            for traits in pair:
                if old in traits:
                    traits.remove(old)
                    traits.add(new)

    def lift_limit(self) -> None:
        """Ask for every candidate, not just ``max_placement_results``."""
        self.resources._limit = None

    @property
    def contradicts_itself(self) -> bool:
        """Placement answers 400 to a trait both required and forbidden."""
        return any(
            wanted & unwanted for wanted, unwanted in self._trait_sets()
        )

    def _host_traits(self) -> tuple[set[str], set[str]]:
        group = self.resources._rg_by_id.get(None)
        # Placement refuses traits in a group that asks for no resources.
        if group is not None and group.resources:
            return group.required_traits, group.forbidden_traits
        return self.resources._root_required, self.resources._root_forbidden

    def _trait_sets(self) -> Iterator[tuple[set[str], set[str]]]:
        yield self.resources._root_required, self.resources._root_forbidden
        for _, group in self.groups():
            yield group.required_traits, group.forbidden_traits
