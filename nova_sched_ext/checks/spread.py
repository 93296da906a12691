"""Hosts over their aggregate's ratio, and server groups that sit together."""

from collections.abc import Iterator, Sequence
import dataclasses

from nova_sched_ext.checks import base
from nova_sched_ext.checks import moves
from nova_sched_ext.checks import problems
from nova_sched_ext.checks import room as room_model
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.policy import overcommit
from nova_sched_ext.policy import spread

_MAKE_ROOM = 'Make room in more hosts or failure domains, then audit again.'


class SpreadCheck(base.Check):
    title = 'Spread'

    def run(self, cloud: index.Index) -> Iterator[base.Finding]:
        for aggregate in cloud.cloud.aggregates:
            for key in overcommit.read_ratios(aggregate.metadata)[1]:
                yield problems.INVALID_RATIO.at(
                    aggregate.name,
                    f'{key} is {aggregate.metadata[key]!r}, so it is ignored.',
                    key=key,
                )
        for host in cloud.hosts:
            yield from _over_ratio(cloud, host)

        members: dict[str, list[moves.Member]] = {}
        for guest, host in cloud.placed:
            if guest.group:
                members.setdefault(guest.group, []).append((guest, host))
                yield from _invalid_cap(guest)
        # Room and members that could not be read would mislead the search.
        complete = not cloud.lacks('api-database', 'cell', 'placement')
        room = room_model.Room(cloud) if complete else None
        for group in sorted(cloud.cloud.groups, key=lambda g: g.uuid):
            if group.uuid in members:
                yield from _group(cloud, group, members[group.uuid], room)


def _over_ratio(
    cloud: index.Index, host: model.Host
) -> Iterator[base.Finding]:
    for name, ratio in sorted(cloud.ratios_of(host).items()):
        inventory = cloud.inventory(host.uuid, name)
        refusal = inventory and overcommit.judge_ratio(
            name,
            used=cloud.usage[host.uuid, name],
            wanted=0,
            usable=inventory.total - inventory.reserved,
            ratio=ratio,
        )
        if refusal:
            facts = {k: v for k, v in refusal.facts.items() if k != 'wanted'}
            yield problems.OVERCOMMIT_LIMIT.at(
                host.name,
                f"It has {facts['used']} {name} in use, and its aggregate's "
                f'ratio of {ratio:g} allows {facts["limit"]}.',
                **facts,
            )


def _invalid_cap(guest: model.Guest) -> Iterator[base.Finding]:
    for key in spread.read_cap(guest.hints, guest.flavor.extra_specs).invalid:
        yield problems.INVALID_HINT.at(
            guest.uuid,
            f'Its {key} makes no sense, so its moves ignore it.',
            key=key,
        )


def _group(
    cloud: index.Index,
    group: model.Group,
    members: Sequence[moves.Member],
    room: room_model.Room | None,
) -> Iterator[base.Finding]:
    layout = moves.Layout(cloud, group, members)
    breaches, loss = list(layout.breaches()), layout.worst_loss()
    migrations = layout.mend(room) if room else []
    if not (breaches or migrations):
        return
    problem = problems.GROUP_OVER_CAP if breaches else problems.GROUP_CROWDED
    mended = not any(layout.breaches())
    if not mended:
        first = f'{problem.remedy} ' if migrations else ''
        problem = dataclasses.replace(problem, remedy=first + _MAKE_ROOM)
    message = (
        f'Of the {len(members)} members of {group.name}, '
        f'{"; ".join(breaches) or "some sit together needlessly"}. The worst '
        f'loss of one rack is {loss}'
    )
    if migrations:
        message += f', and would be {layout.worst_loss()} after the migrations'
    yield problem.at(
        group.uuid,
        f'{message}.',
        name=group.name,
        members=len(members),
        cap=layout.cap,
        worst_loss=loss,
        worst_loss_after=layout.worst_loss(),
        mended=mended,
        migrations=[dataclasses.asdict(move) for move in migrations],
    )
