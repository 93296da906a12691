"""The log lines that the scheduler writes and ``report`` reads back.

Values are percent-encoded, so a line stays one line of plain ASCII whatever a
host or a flavor is called.
"""

from collections.abc import Mapping
import dataclasses
from urllib import parse

#: The start of the start-up line. The mode follows it.
STARTED = 'nova_sched_ext is loaded: mode '
#: The start of each line about a difference.
DIFFERENCE = 'Report mode: '
#: Begins the line about a request that report mode judged. It does not
#: contain DIFFERENCE, which released versions of ``report`` look for.
JUDGED = 'Report mode judged a request '
#: Begins the start-up warning that report mode's lines would be dropped.
UNLOGGED = 'nova_sched_ext is in report mode, but its INFO lines are not'
#: Ends the line that the hook logs when one of its own steps raises.
CRASHED = "failed; nova's result stands"

WOULD_FAIL = 'would-fail'
MAY_FAIL = 'may-fail'
WOULD_MOVE = 'would-move'
#: Logged only without the hook, when the host that nova chose is not known.
MAY_MOVE = 'may-move'
WOULD_PREFER = 'would-prefer'
#: Worst first.
OUTCOMES = WOULD_FAIL, MAY_FAIL, WOULD_MOVE, MAY_MOVE, WOULD_PREFER

#: Stands in place of a rule's code if only the weighers differ.
RANKING = 'ranking'
#: Replaces RANKING if enforce would have kept room for a larger guest.
KEEP_ROOM = 'keep-room'

_NONE = '-'


@dataclasses.dataclass(frozen=True)
class Difference:
    """What ``enforce`` would have done otherwise in one request."""

    outcome: str
    #: The host that nova chose, the reason against it, and the host that
    #: ``enforce`` would have chosen.
    chosen: str | None
    code: str | None
    instead: str | None
    #: How many of the request's guests differ, and how many it has.
    differing: int = 1
    guests: int = 1
    flavor: str | None = None
    request: str | None = None
    instance: str | None = None

    def line(self, refused: Mapping[str, int], hosts: int) -> str:
        """:param refused: how many of the hosts each code refuses."""
        counts = ', '.join(f'{n} {encode(c)}' for c, n in refused.items())
        return (
            f'{DIFFERENCE}{self.outcome}: nova chose {encode(self.chosen)} '
            f'({encode(self.code)}), enforce {encode(self.instead)}; '
            f'{self.differing}/{self.guests} guests of flavor '
            f'{encode(self.flavor)}; refused {sum(refused.values())}/{hosts} '
            f'hosts{counts and ": "}{counts} (request '
            f'{encode(self.request)}, instance {encode(self.instance)})'
        )


def judged(request: str | None, instance: str | None) -> str:
    return f'{JUDGED}(request {encode(request)}, instance {encode(instance)})'


def encode(value: str | None) -> str:
    if value == _NONE:
        return '%2D'
    return parse.quote(value or _NONE, safe='', errors='replace')
