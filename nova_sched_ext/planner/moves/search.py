"""The shortest sequence of moves, by trying them all. For small clouds."""

from collections.abc import Callable, Iterable, Sequence
import itertools

from nova_sched_ext.cloud import model
from nova_sched_ext.planner.moves import draft as drafts
from nova_sched_ext.planner.moves.destinations import Destinations
from nova_sched_ext.planner.moves.draft import Made
from nova_sched_ext.planner.moves.draft import Option

#: Beyond this, a search would use up its tries on its first few moves.
MOST_HOSTS = 12
GAVE_UP = 'The search for a better plan stopped before it had tried them all.'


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

    def note_if_unfinished(self) -> None:
        if self.gave_up and GAVE_UP not in self._draft.notes:
            self._draft.notes.append(GAVE_UP)

    def shortest(
        self,
        movers: Callable[[], Iterable[model.Guest]],
        finish: Callable[[], bool],
        most: int | None,
        *,
        is_free: Callable[[model.Guest], bool] = lambda guest: False,
        options: Callable[[model.Guest], Sequence[Option]] | None = None,
        least: Callable[[], int] | None = None,
    ) -> list[Made] | None:
        """The cheapest moves that reach a goal. The State stays as it is.

        :param movers: the guests that may move now.
        :param finish: whether the goal is reached. It may make moves too.
        :param most: how many of the movers' moves are worth trying.
        :param is_free: whether a guest's move is not counted among those,
            since it has to be made anyway.
        :param least: a number of moves that no way to the goal undercuts. No
            guest's arrival may lower it.
        """
        draft, state = self._draft, self._state
        start, options = len(draft.moves), options or self.options
        self._best = None
        # For a version: the most moves left, then the least memory moved.
        seen: dict[int, tuple[int, int]] = {}
        finished: dict[int, int] = {}
        # The versions from which a move was left out for ``least``.
        pruned: set[int] = set()

        def is_too_far(guest: model.Guest, left: int) -> bool:
            if not least or least() <= left:
                return False
            with state.trial():
                state.remove(guest.uuid)
                return least() > left

        def explore(left: int) -> None:
            _, memory = drafts.cost(draft.moves[start:])
            if seen.get(state.version, (-1, 0)) >= (left, -memory):
                return
            seen[state.version] = left, -memory
            pruned.discard(state.version)
            if not left and memory < finished.get(state.version, memory + 1):
                with state.trial():
                    reached = finish()
                    if reached:
                        self._keep(draft.moves[start:])
                finished[state.version] = memory if reached else 0
            for guest in state.distinct(movers()):
                spent = not is_free(guest)
                if left < spent:
                    continue
                if is_too_far(guest, left - spent):
                    pruned.add(state.version)
                    continue
                for option in options(guest):
                    with state.trial():
                        if self.take(option):
                            explore(left - spent)

        depth, states = 0, -1
        try:
            # Once a deeper search meets no new state, none ever will.
            while self._best is None and (pruned or len(seen) > states):
                if most is not None and depth > most:
                    break
                states = len(seen)
                seen.clear()
                pruned.clear()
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
    least: Callable[[], int] | None = None,
) -> Search:
    """Run a heuristic, and on a small cloud look for something cheaper.

    :param hosts: those whose guests may move; None if no search can help.
    :param heuristic: makes moves, and says if they reach the goal.
    :returns: the search that began at the present state.
    """
    draft, state = destinations.draft, destinations.draft.state
    search = Search(destinations, tries)
    mark, start = state.mark(), len(draft.moves)
    reached = heuristic()
    found = draft.moves[start:]
    if not hosts or len(hosts) > MOST_HOSTS or (reached and not found):
        return search

    def best_by(search: Search, most: int | None) -> list[Made] | None:
        return search.shortest(
            lambda: [
                g for u in hosts for g in state.guests_on(state.nodes[u])
            ],
            is_reached,
            most,
            options=options,
            least=least,
        )

    state.undo(mark)
    best = best_by(search, len(found) if reached else None)
    if best is None or (reached and drafts.cost(found) <= drafts.cost(best)):
        best = None
    draft.replay(found if best is None else best)
    # The heuristic may have come near enough, as planning again would find.
    fell_short = best is None and found and not reached and search.gave_up
    if fell_short and (rest := best_by(Search(destinations, tries), None)):
        state.undo(mark)
        draft.replay(_without_detours(draft, found + rest, is_reached))
    return search


def _without_detours(
    draft: drafts.Draft, moves: list[Made], is_reached: Callable[[], bool]
) -> list[Made]:
    """Merges two moves of a guest wherever the goal is still reached."""
    for first, second in itertools.combinations(range(len(moves)), 2):
        if moves[first].before.uuid != moves[second].before.uuid:
            continue
        before, between = moves[:first], moves[first + 1 : second]
        direct, after = [moves[second]], moves[second + 1 :]
        for middle in between, direct + between, between + direct:
            shorter = before + middle + after
            with draft.state.trial():
                works = all(map(draft.repeat, shorter)) and is_reached()
            if works:
                return _without_detours(draft, shorter, is_reached)
    return moves
