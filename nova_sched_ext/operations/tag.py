"""Owner traits for device providers, and a custom trait for SMT hosts."""

from collections.abc import Iterator, Sequence, Set
import dataclasses

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud import placement
from nova_sched_ext.cloud import writer
from nova_sched_ext.cloud.analysis import devices
from nova_sched_ext.cloud.analysis import threads
from nova_sched_ext.model import Owner
from nova_sched_ext.operations import steps
from nova_sched_ext.policy import ownership
from nova_sched_ext.policy import smt
from nova_sched_ext.progress import Progress

_OWNER_TRAITS = frozenset(owner.value for owner in Owner)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tag(steps.Step):
    #: Name and UUID. Both are None for the step that creates the trait.
    provider: str | None
    uuid: str | None
    #: None if the owner cannot be proved.
    trait: str | None
    evidence: tuple[str, ...] = ()


def plan(cloud: index.Index) -> list[Tag]:
    owners = (_owner_tag(cloud, p) for p in devices.providers(cloud))
    return [*filter(None, owners), *_smt_tags(cloud)]


def _owner_tag(cloud: index.Index, provider: model.Provider) -> Tag | None:
    evidence = devices.evidence(cloud, provider)
    claimed = {*evidence, *ownership.owners(provider.traits)}
    tag = Tag(
        provider=provider.name,
        uuid=provider.uuid,
        trait=None,
        evidence=tuple(text for texts in evidence.values() for text in texts),
    )
    if len(claimed) == 1:
        trait = claimed.pop().value
        if trait in provider.traits:
            return None
        return dataclasses.replace(tag, trait=trait)
    reason = 'nothing proves its owner'
    if claimed:
        reason = 'its traits and the evidence name both owners'
    return dataclasses.replace(tag, status=steps.SKIPPED, reason=reason)


def _smt_tags(cloud: index.Index) -> Iterator[Tag]:
    trait = cloud.smt_trait
    if trait == smt.STANDARD_TRAIT:
        # The computes report it.
        return
    if trait not in cloud.cloud.custom_traits:
        yield Tag(
            provider=None,
            uuid=None,
            trait=trait,
            evidence=('Placement does not know the trait',),
        )
    for host in cloud.hosts:
        root = cloud.providers.get(host.uuid)
        if not root or trait in root.traits:
            continue
        evidence = []
        if smt.STANDARD_TRAIT in root.traits:
            evidence.append(f'it has {smt.STANDARD_TRAIT}')
        if threads.has_threads(host):
            evidence.append('its topology shows sibling threads')
        if evidence:
            yield Tag(
                provider=root.name,
                uuid=root.uuid,
                trait=trait,
                evidence=tuple(evidence),
            )


def apply(
    tags: Sequence[Tag],
    client: placement.Client,
    progress: Progress,
) -> list[Tag]:
    def perform(tag: Tag) -> Tag:
        _write(tag, client)
        return tag

    results = steps.carry_out(tags, perform, 'Tagging', progress)
    # Cyborg writes a stale list of traits under a fresh generation, so it
    # can undo a write that has already been read back.
    again = [
        dataclasses.replace(tag, status=steps.PLANNED)
        if tag.status == steps.DONE
        else tag
        for tag in results
    ]
    return steps.carry_out(again, perform, 'Reading back', progress)


def _write(tag: Tag, client: placement.Client) -> None:
    trait = tag.trait
    assert trait
    if not tag.uuid:
        writer.create_trait(client, trait)
        return

    def add(present: Set[str]) -> Set[str]:
        wanted = {*present, trait}
        if trait in _OWNER_TRAITS and len(ownership.owners(wanted)) > 1:
            raise steps.Skip('it was given the other owner meanwhile')
        return wanted

    try:
        writer.update_traits(client, tag.uuid, add)
    except placement.NotFound:
        raise steps.Skip('it was deleted meanwhile') from None
