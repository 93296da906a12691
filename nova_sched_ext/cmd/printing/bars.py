"""How full something is, as a bar."""

import math

_WIDTH = 16


def load_bar(used: int, capacity: int, digits: int = 1) -> str:
    """``[####............] 4/16``. Any use at all shows.

    :param digits: the width of ``used``, to align a column of bars.
    """
    share = min(used / capacity, 1) if capacity else 0
    filled = '#' * math.ceil(share * _WIDTH)
    return f'[{filled:.<{_WIDTH}}] {used:>{digits}}/{capacity}'
