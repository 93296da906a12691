"""What ``capacity`` prints about more guests, or about fewer hosts."""

from collections.abc import Iterator
import dataclasses

from nova_sched_ext.capacity import growth
from nova_sched_ext.capacity import sizing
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
    obstacle = purchase.obstacle if purchase else None
    if report.format == 'json':
        only = demand.wants[0] if len(demand.wants) == 1 else None
        fields = {
            'flavor': only and only.flavor.name,
            'count': only and only.guests,
            'zone': demand.scope.zone,
            'survive': demand.survive,
            **_fields(answer),
        }
        if purchase:
            fields['hosts_to_add'] = purchase.hosts_to_add
            fields['racks'] = purchase.racks
            fields['obstacle'] = obstacle and _fields(obstacle)
            fields['afterwards'] = purchase.answer and _fields(purchase.answer)
        report.print_json(**fields)
        return
    output.warn(report.notes)
    unit = demand.survive or 'host'
    capacity_report.print_failing(unit, answer.losses)
    why = ' '.join(_sentences(demand, answer))
    output.print_lines(
        [f'{_WORDS[answer.verdict]}: {why[0].lower()}{why[1:]}']
    )
    if purchase:
        output.print_lines(_advice(demand, purchase))
    if obstacle:
        capacity_report.print_failing(unit, obstacle.losses)


def _fields(answer: growth.Answer) -> dict[str, object]:
    last = answer.order[-1] if answer.order else None
    return {
        **dataclasses.asdict(answer),
        'fits': last and last.fits,
        'limited_by': last.limited_by if last else answer.verdict,
    }


def _sentences(demand: growth.Demand, answer: growth.Answer) -> Iterator[str]:
    steps = _steps(answer)
    if unmet := answer.unmet:
        if len(steps) > 1:
            yield 'No order that was tried fits them all.'
            yield f'First {", then ".join(steps[:-1])}.'
        yield _room(unmet, 'Then there' if len(steps) > 1 else 'There')
        if unmet.fits is not None and answer.verdict == host_loss.NOT_JUDGED:
            yield 'More may fit on hosts that could not be judged.'
        return
    if answer.unplaced:
        yield _unplaced(answer)
        return
    if len(steps) > 1:
        yield f'They fit in this order: {", then ".join(steps)}.'
    elif answer.order:
        yield _room(answer.order[0], 'There')
    elif steps:
        yield 'The guests of the retired hosts fit on the others.'
    if answer.is_yes and demand.survive:
        yield f'The loss of any one {demand.survive} is then survived.'
    elif demand.survive:
        unit, stranding = (
            demand.survive,
            [x for x in answer.losses if x.stranded],
        )
        outcome = (
            f'would strand guests, for {len(stranding)} of the {unit}s'
            if stranding
            else 'cannot be judged'
        )
        start = 'But then the' if steps else 'The'
        yield f'{start} loss of one {unit} {outcome}.'


def _steps(answer: growth.Answer) -> list[str]:
    steps = [f'boot {boot.count} of {boot.flavor}' for boot in answer.order]
    if answer.drain_after is not None:
        steps.insert(answer.drain_after, 'drain the retired hosts')
    if answer.drain_after:
        # Nova would otherwise boot the new guests there too.
        steps.insert(0, 'disable the retired hosts')
    return steps


def _room(boot: growth.Boot, subject: str) -> str:
    if boot.fits is None:
        return (
            f'The room for {boot.flavor} depends on something that was not '
            'read. See the warnings.'
        )
    return (
        f'{subject} is room for {boot.fits} more of {boot.flavor} (limited by '
        f'{boot.limited_by}), and you asked for {boot.count}.'
    )


def _unplaced(answer: growth.Answer) -> str:
    causes = '; '.join(capacity_report.by_code(answer.unplaced))
    return (
        f'No other host was found for {len(answer.unplaced)} of the retired '
        f"hosts' guests ({causes})."
    )


def _advice(demand: growth.Demand, purchase: sizing.Purchase) -> Iterator[str]:
    obstacle, never = purchase.obstacle, 'No number of such hosts would help.'
    if obstacle is None:
        yield f'Hosts to add: {purchase.hosts_to_add}.'
        for rack, count in purchase.racks.items():
            yield f'  {count} in rack {rack}'
        if purchase.answer and len(steps := _steps(purchase.answer)) > 1:
            yield f'With those, {", then ".join(steps)}.'
    elif obstacle.verdict == host_loss.NOT_JUDGED:
        yield (
            'The number of hosts to add cannot be judged, because it depends '
            'on something that was not read.'
        )
    elif unmet := obstacle.unmet:
        yield f'{never} With them, {unmet.limited_by} stops {unmet.flavor}.'
    elif obstacle.unplaced:
        yield f'{never} {_unplaced(obstacle)}'
    else:
        yield (
            f'{never} Even with many of them, the loss of each '
            f'{demand.survive} below strands guests:'
        )
