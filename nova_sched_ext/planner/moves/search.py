"""The shortest sequence of moves, by trying them all. For small clouds."""

from collections.abc import Callable, Iterable, Sequence

from nova_sched_ext.cloud import model
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Made
from nova_sched_ext.planner.moves.draft import Option

#: Beyond this, a search would use up its tries on its first few moves.
MOST_HOSTS = 12


class OutOfTries(Exception):
    pass


class Search:
    """Counts tries, and not seconds, so that its result always repeats."""

    def __init__(self, destinations: Destinations, tries: int) -> None:
        self.destinations = destinations
        self._draft = destinations.draft
        self._state = self._draft.state
        self._tries = self._left = tries
        self._best: list[Made] | None = None
        #: Whether the result is only the best that was found in time.
        self.gave_up = False

    def options(self, guest: model.Guest) -> list[Option]:
        return list(self.destinations.emptiest(guest))

    def take(self, option: Option) -> bool:
        """Raises OutOfTries."""
        self._left -= 1
        if self._left < 0:
            raise OutOfTries
        if not self._left % 200:
            done = self._tries - self._left
            self._draft.progress('Searching', done, self._tries)
        return self._draft.take(option)

    def shortest(
        self,
        movers: Callable[[], Iterable[model.Guest]],
        finish: Callable[[], bool],
        most: int | None,
        *,
        is_free: Callable[[model.Guest], bool] = lambda guest: False,
        options: Callable[[model.Guest], Sequence[Option]] | None = None,
    ) -> list[Made] | None:
        """The cheapest moves that reach a goal. The State stays as it is.

        :param movers: the guests that may move now.
        :param finish: whether the goal is reached. It may make moves too.
        :param most: how many of the movers' moves are worth trying.
        :param is_free: whether a guest's move is not counted among those,
            since it has to be made anyway.
        """
        draft, state = self._draft, self._state
        start, options = len(draft.moves), options or self.options
        self._best = None
        # For a version: the most moves left, then the least memory moved.
        seen: dict[int, tuple[int, int]] = {}
        finished: dict[int, int] = {}

        def explore(left: int) -> None:
            _, memory = drafts.cost(draft.moves[start:])
            if seen.get(state.version, (-1, 0)) >= (left, -memory):
                return
            seen[state.version] = left, -memory
            if not left and memory < finished.get(state.version, memory + 1):
                with state.trial():
                    reached = finish()
                    if reached:
                        self._keep(draft.moves[start:])
                finished[state.version] = memory if reached else 0
            for guest in state.distinct(movers()):
                spent = not is_free(guest)
                for option in options(guest) if left >= spent else ():
                    with state.trial():
                        if self.take(option):
                            explore(left - spent)

        depth, states = 0, -1
        try:
            # Once a deeper search meets no new state, none ever will.
            while self._best is None and len(seen) > states:
                if most is not None and depth > most:
                    break
                states = len(seen)
                seen.clear()
                explore(depth)
                depth += 1
        except OutOfTries:
            self.gave_up = True
        return self._best

    def _keep(self, moves: list[Made]) -> None:
        if self._best is None or drafts.cost(moves) < drafts.cost(self._best):
            self._best = moves


def shorten(
    destinations: Destinations,
    hosts: Sequence[str] | None,
    heuristic: Callable[[], bool],
    is_reached: Callable[[], bool],
    tries: int,
    options: Callable[[model.Guest], Sequence[Option]] | None = None,
) -> bool:
    """Run a heuristic, and on a small cloud look for something cheaper.

    :param hosts: those whose guests may move; None if no search can help.
    :param heuristic: makes moves, and says if they reach the goal.
    :returns: whether the goal is reached.
    """
    draft, state = destinations.draft, destinations.draft.state
    mark, start = state.mark(), len(draft.moves)
    reached = heuristic()
    found = draft.moves[start:]
    if not hosts or len(hosts) > MOST_HOSTS or (reached and not found):
        return reached
    state.undo(mark)
    search = Search(destinations, tries)
    best = search.shortest(
        lambda: [g for u in hosts for g in state.guests_on(state.nodes[u])],
        is_reached,
        len(found) if reached else None,
        options=options,
    )
    if best is None or (reached and drafts.cost(found) <= drafts.cost(best)):
        best = None
    draft.replay(found if best is None else best)
    return reached or best is not None
