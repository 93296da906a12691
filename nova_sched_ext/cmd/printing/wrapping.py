"""Text in lines that fit a terminal."""

import textwrap

from nova_sched_ext.cmd.printing import output


def lines(
    text: str, indent: int, hanging: int = 0, width: int = 79
) -> list[str]:
    """Names and UUIDs stay whole, so that they can be copied.

    :param hanging: how much further the lines after the first are indented.
    """
    return textwrap.wrap(
        output.text(text),
        width,
        initial_indent=' ' * indent,
        subsequent_indent=' ' * (indent + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )
