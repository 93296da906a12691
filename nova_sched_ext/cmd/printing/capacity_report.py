"""What ``capacity`` prints."""

import collections
from collections.abc import Sequence
import dataclasses
from typing import TYPE_CHECKING

from nova_sched_ext.checks import base
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd.printing import gauges
from nova_sched_ext.cmd.printing import output

if TYPE_CHECKING:
    from nova_sched_ext.planner.goals import capacity
    from nova_sched_ext.planner.goals import survive


@dataclasses.dataclass(frozen=True)
class Report:
    format: str
    notes: Sequence[str]
    read_at: str | None

    def print_rooms(self, rooms: Sequence['capacity.FlavorRoom']) -> None:
        if self.format == 'json':
            self._print_json(flavors=list(map(dataclasses.asdict, rooms)))
            return
        live_cloud.warn(self.notes)
        if self.format == 'prometheus':
            fits = gauges.Gauge(
                'capacity_fits',
                'How many more guests of a flavor a zone takes.',
                ('flavor', 'zone'),
                {(r.flavor, z.zone): z.fits for r in rooms for z in r.zones},
            )
            gauges.print_gauges([fits])
            return
        rows: list[tuple[object, ...]] = []
        for room in rooms:
            zones = room.zones if len(room.zones) > 1 else ()
            where = room.zones[0].zone if len(room.zones) == 1 else '(any)'
            fits_text = '?' if room.fits is None else room.fits
            rows.append((room.flavor, where, fits_text, room.limited_by))
            rows += [('', z.zone, z.fits, z.limited_by) for z in zones]
        headings = 'Flavor', 'Zone', 'Fits', 'Limited by'
        output.print_table(headings, rows, right=('Fits',))
        print('Each flavor is counted as if no other were booted.')

    def print_losses(
        self, unit: str, losses: Sequence['survive.Loss']
    ) -> None:
        failing = [loss for loss in losses if not loss.survives]
        if self.format == 'json':
            self._print_json(
                survive=unit,
                survives=not failing,
                losses=list(map(dataclasses.asdict, losses)),
            )
            return
        live_cloud.warn(self.notes)
        if self.format == 'prometheus':
            stranded = gauges.Gauge(
                'capacity_stranded',
                'How many guests the loss of a host or rack would strand.',
                (unit, 'zone'),
                {(x.lost, x.zone): len(x.stranded) for x in losses},
            )
            gauges.print_gauges([stranded])
            return
        if failing:
            output.print_table(
                (unit.capitalize(), 'Guests', 'Stranded', 'Which, and why'),
                (
                    (x.lost, x.guests, len(x.stranded), _why(x))
                    for x in failing
                ),
                right=('Guests', 'Stranded'),
            )
        print(
            f'The cloud survives the loss of {len(losses) - len(failing)} of '
            f'its {len(losses)} {unit}s, one at a time.'
        )

    def _print_json(self, **fields: object) -> None:
        output.print_json(
            {**fields, 'notes': self.notes, 'read_at': self.read_at}
        )


def _why(loss: 'survive.Loss') -> list[str]:
    names = collections.defaultdict(list)
    for guest in loss.stranded:
        names[guest.code].append(guest.name)
    return [f'{base.first_few(n)}: {code}' for code, n in names.items()]
