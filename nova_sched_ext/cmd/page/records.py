"""The findings, groups, losses and room, as the page's scripts read them."""

import collections
from collections.abc import Iterable, Iterator, Sequence
import dataclasses

from nova_sched_ext.capacity import flavor_room
from nova_sched_ext.checks import base
from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import plan as plans
from nova_sched_ext.cloud.analysis import groups as server_groups
from nova_sched_ext.cmd.page import wording
from nova_sched_ext.cmd.page.answers import Answers
from nova_sched_ext.cmd.page.hosts import Record
from nova_sched_ext.cmd.printing import audit_report


@dataclasses.dataclass(frozen=True)
class Kind:
    """The findings that share a code, a severity and a remedy."""

    #: The titles of the checks that report them.
    check: str
    code: str
    severity: str
    remedy: str
    findings: Sequence[base.Finding]


def kinds(answers: Answers) -> list[Kind]:
    """Failures first. A finding that several checks report is listed once."""
    alike: dict[tuple[str, str, str], dict[object, base.Finding]] = {}
    checks = collections.defaultdict[object, set[str]](set)
    for result in answers.results:
        for f in result.findings:
            key = f.code, f.severity, f.remedy
            alike.setdefault(key, {})[f.subject, f.message] = f
            checks[key].add(result.title)
    found = [
        Kind(', '.join(sorted(checks[key])), *key, list(findings.values()))
        for key, findings in alike.items()
    ]
    return sorted(found, key=lambda kind: kind.severity != base.FAILURE)


def of(answers: Answers) -> Record:
    cloud = answers.cloud
    places = _Places(cloud)
    return {
        'findings': [
            {
                'check': kind.check,
                'code': kind.code,
                'severity': kind.severity,
                'remedy': kind.remedy,
                'items': [_finding(f, places) for f in kind.findings],
            }
            for kind in kinds(answers)
        ],
        'groups': list(_groups(cloud, places)),
        'hostless': [
            [guest.uuid, guest.name, guest.project_id, guest.vm_state]
            for guest in cloud.cloud.guests
            if not cloud.host_of(guest)
        ],
        'losses': {
            unit: [
                {
                    'lost': loss.lost,
                    'zone': loss.zone,
                    'guests': loss.guests,
                    'stranded': list(_names_by_code(loss.stranded)),
                    'notJudged': [guest.name for guest in loss.not_judged],
                }
                for loss in losses
                if not loss.survives
            ]
            for unit, losses in answers.losses.items()
        },
        'room': [
            [room.flavor, [room.hosts.get(h.name, 0) for h in cloud.hosts]]
            for room in answers.rooms
            if room.hosts
        ],
    }


class _Places:
    """The positions in ``cloud.hosts`` that a finding or a guest is about."""

    def __init__(self, cloud: index.Index) -> None:
        self._at = collections.defaultdict[tuple[str, str], list[int]](list)
        self._around = collections.defaultdict[object, list[int]](list)
        for position, host in enumerate(cloud.hosts):
            for name in {host.name, host.node}:
                self._at['host', name].append(position)
            for provider in cloud.trees.get(host.uuid, ()):
                self._at['provider', provider.name].append(position)
            for guest in cloud.guests_on(host):
                self._at['server', guest.uuid].append(position)
                self._around['group', guest.group].append(position)
            self._around['zone', cloud.zone_of(host.name)].append(position)

    def of_guest(self, guest: model.Guest) -> int:
        return self._at['server', guest.uuid][0]

    def of_finding(self, finding: base.Finding) -> list[int]:
        keys = [(finding.kind, finding.subject)]
        hosts = finding.facts.get('hosts')
        if finding.kind in ('server', 'consumer') and isinstance(hosts, list):
            keys += [('host', str(name)) for name in hosts]
        return sorted({p for key in keys for p in self._at.get(key, ())})

    def around(self, finding: base.Finding) -> list[int]:
        """The hosts to look at for a finding that is not about them."""
        named = [
            position
            for fact in finding.facts.values()
            for name in (fact if isinstance(fact, list | tuple) else [fact])
            for position in self._at.get(('host', str(name)), ())
        ]
        inside = self._around.get((finding.kind, finding.subject), [])
        return list(dict.fromkeys(named or inside))


def _finding(finding: base.Finding, places: _Places) -> list[object]:
    own = places.of_finding(finding)
    return [
        finding.kind,
        finding.subject,
        finding.name,
        finding.project,
        finding.message,
        list(audit_report.commands(finding)),
        own,
        [] if own else places.around(finding),
    ]


def _groups(cloud: index.Index, places: _Places) -> Iterator[Record]:
    members = server_groups.members(cloud)
    for uuid, group in cloud.groups.items():
        placed = members.get(uuid, [])
        layout = server_groups.Layout(cloud, group, placed)
        yield {
            'uuid': uuid,
            'name': group.name,
            'policy': group.policy,
            'project': group.project_id,
            'worstLoss': layout.worst_loss() if placed else 0,
            'members': [[g.name, places.of_guest(g)] for g in placed],
        }


def _names_by_code(guests: Iterable[plans.Unplaced]) -> Iterator[object]:
    names = collections.defaultdict(list)
    for guest in guests:
        names[guest.code].append(guest.name)
    return ([code, names[code], wording.meaning(code)] for code in names)


def zone_rooms(
    cloud: index.Index, room: flavor_room.FlavorRoom
) -> list[tuple[str, flavor_room.ZoneRoom | None, bool]]:
    """Each zone, its count if it has one, and whether more may fit there."""
    counted = {zone.zone: zone for zone in room.zones}
    partly = set(map(cloud.zone_of, room.hosts_not_judged))
    return [
        (zone, counted.get(zone), zone in partly)
        for zone in sorted(partly.union(counted))
    ]
