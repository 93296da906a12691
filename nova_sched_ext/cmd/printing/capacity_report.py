"""What ``capacity`` prints."""

import collections
from collections.abc import Iterable, Sequence
import dataclasses

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.checks import base
from nova_sched_ext.cloud import plan
from nova_sched_ext.cmd.printing import gauges
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.planner.failover import host_loss


@dataclasses.dataclass(frozen=True)
class Report:
    format: str
    read_at: str | None
    notes: Sequence[str]

    def print_rooms(self, rooms: Sequence[flavor_room.FlavorRoom]) -> None:
        if self.format == 'json':
            self.print_json(flavors=rooms)
            return
        output.warn(self.notes)
        if self.format == 'prometheus':
            self._print_gauges('fits', _room_gauges(rooms))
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
        unjudged = sorted({h for room in rooms for h in room.hosts_not_judged})
        if unjudged:
            names = base.first_few(unjudged)
            output.print_lines([f'More may fit on hosts not judged: {names}.'])

    def print_losses(
        self, unit: str, losses: Sequence[host_loss.Loss]
    ) -> None:
        verdict = host_loss.verdict(losses)
        if self.format == 'json':
            self.print_json(
                survive=unit,
                survives=verdict == host_loss.YES,
                verdict=verdict,
                losses=losses,
            )
            return
        output.warn(self.notes)
        if self.format == 'prometheus':
            self._print_gauges(unit, _loss_gauges(unit, losses))
            return
        if not losses:
            print('Not judged: there is no hypervisor to lose.')
            return
        failing = [loss for loss in losses if not loss.survives]
        print_failing(unit, failing)
        print(
            f'The cloud survives the loss of {len(losses) - len(failing)} of '
            f'its {len(losses)} {unit}s, one at a time.'
        )
        if unknown := sum(not loss.stranded for loss in failing):
            print(f'Losses that could not be judged: {unknown}.')

    def print_json(self, **fields: object) -> None:
        output.print_json(
            {**fields, 'notes': self.notes, 'read_at': self.read_at}
        )

    def _print_gauges(self, question: str, shown: list[gauges.Gauge]) -> None:
        # Operators save each question's gauges in a file of its own, and
        # node_exporter refuses a series that is in two files.
        read = gauges.read_time('capacity', self.read_at, question=question)
        gauges.print_gauges([*shown, *read])


def print_failing(unit: str, failing: Sequence[host_loss.Loss]) -> None:
    """A table of the losses that are not survived, if there are any."""
    if failing:
        output.print_table(
            (unit.capitalize(), 'Guests', 'Stranded', 'Which, and why'),
            ((x.lost, x.guests, len(x.stranded), _why(x)) for x in failing),
            right=('Guests', 'Stranded'),
        )


def _room_gauges(
    rooms: Sequence[flavor_room.FlavorRoom],
) -> list[gauges.Gauge]:
    return [
        gauges.Gauge(
            'capacity_fits',
            'How many more guests of a flavor a zone takes.',
            ('flavor', 'zone'),
            {(r.flavor, z.zone): z.fits for r in rooms for z in r.zones},
        ),
        gauges.Gauge(
            'capacity_fits_known',
            '0 if some or all hosts could not be judged for a flavor.',
            ('flavor',),
            {(room.flavor,): room.is_known for room in rooms},
        ),
    ]


def _loss_gauges(
    unit: str, losses: Sequence[host_loss.Loss]
) -> list[gauges.Gauge]:
    return [
        gauges.Gauge(
            'capacity_stranded',
            'How many guests the loss of a host or rack would strand.',
            (unit, 'zone'),
            # A loss that could not be judged must not show as 0.
            {
                (x.lost, x.zone): len(x.stranded)
                for x in losses
                if x.survives or x.stranded
            },
        ),
        gauges.Gauge(
            'capacity_not_judged',
            'How many guests of such a loss could not be judged.',
            (unit, 'zone'),
            {(x.lost, x.zone): len(x.not_judged) for x in losses},
        ),
    ]


def by_code(left: Iterable[plan.Unplaced]) -> list[str]:
    """For each cause, the guests that found no host because of it."""
    names = collections.defaultdict(list)
    for guest in left:
        names[guest.code].append(guest.name)
    return [f'{base.first_few(n)}: {code}' for code, n in names.items()]


def _why(loss: host_loss.Loss) -> list[str]:
    unknown = (
        dataclasses.replace(guest, code=host_loss.NOT_JUDGED)
        for guest in loss.not_judged
    )
    return by_code([*loss.stranded, *unknown])
