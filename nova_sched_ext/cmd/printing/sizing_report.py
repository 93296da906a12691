"""What ``capacity --count`` prints."""

from collections.abc import Iterator
import dataclasses

from nova_sched_ext.capacity import growth
from nova_sched_ext.capacity import sizing
from nova_sched_ext.cmd import live_cloud
from nova_sched_ext.cmd.printing import capacity_report
from nova_sched_ext.cmd.printing import output
from nova_sched_ext.planner.failover import host_loss

_WORDS = {
    host_loss.YES: 'Yes',
    host_loss.NO: 'No',
    host_loss.NOT_JUDGED: 'Not judged',
}


def show(
    report: capacity_report.Report,
    demand: growth.Demand,
    answer: growth.Answer,
    purchase: sizing.Purchase | None,
) -> None:
    if report.format == 'json':
        report.print_json(
            flavor=demand.flavor.name,
            count=demand.count,
            zone=demand.zone,
            survive=demand.survive,
            **dataclasses.asdict(answer),
            **(dataclasses.asdict(purchase) if purchase else {}),
        )
        return
    live_cloud.warn(report.notes)
    unit = demand.survive or 'host'
    capacity_report.print_failing(unit, answer.losses)
    output.print_lines([f'{_WORDS[answer.verdict]}: {_why(demand, answer)}'])
    if purchase:
        output.print_lines(_advice(demand, purchase))
    if purchase and purchase.obstacle:
        capacity_report.print_failing(unit, purchase.obstacle.losses)


def _why(demand: growth.Demand, answer: growth.Answer) -> str:
    if answer.fits is None:
        return (
            f'{demand.flavor.name} needs NUMA cells or PCI devices, which the '
            'APIs do not show. Add --hardware, or run this on a controller.'
        )
    room = (
        f'there is room for {answer.fits} more of {demand.flavor.name} '
        f'(limited by {answer.limited_by}), and you asked for {demand.count}.'
    )
    if answer.fits < demand.count and answer.verdict == host_loss.NOT_JUDGED:
        return f'{room} More may fit on hosts that could not be judged.'
    if answer.fits < demand.count or not demand.survive:
        return room
    if answer.is_yes:
        return f'{room} The loss of any one {demand.survive} is then survived.'
    if not answer.losses:
        return f'{room} But in the order of the weighers they do not all fit.'
    outcome = 'are not survived' if answer.stranded else 'cannot be judged'
    return f'{room} But then the losses listed above {outcome}.'


def _advice(demand: growth.Demand, purchase: sizing.Purchase) -> Iterator[str]:
    obstacle = purchase.obstacle
    if obstacle is None:
        yield f'Hosts to add: {purchase.hosts_to_add}.'
        for rack, count in purchase.racks.items():
            yield f'  {count} in rack {rack}'
    elif obstacle.verdict == host_loss.NOT_JUDGED:
        yield (
            'The number of hosts to add cannot be judged, because the APIs '
            'do not show all that it depends on.'
        )
    elif obstacle.losses:
        yield (
            'No number of such hosts would help. Even with many of them, '
            f'the loss of this {demand.survive} strands guests:'
        )
    else:
        yield (
            'No number of such hosts would help. What keeps the guests off '
            f'them: {obstacle.limited_by}.'
        )
