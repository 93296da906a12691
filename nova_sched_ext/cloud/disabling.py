"""The reasons that these tools give nova when they disable a host.

They stay in nova's database, so a later release must still know each of them.
"""

DRAINED = 'Drained by nova-sched-ext apply'
EVACUATED = 'Evacuated by nova-sched-ext apply'
MAINTAINED = 'Emptied by nova-sched-ext maintain'


def disabled_by_us(reason: str | None) -> bool:
    return reason in (DRAINED, EVACUATED, MAINTAINED)
