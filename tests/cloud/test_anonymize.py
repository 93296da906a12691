"""A new field that holds text fails here until it is hidden or declared."""

from collections import abc
import dataclasses
import re
import types
import typing

from nova_sched_ext.cloud import anonymize
from nova_sched_ext.cloud import model

# What an anonymous file keeps: UUIDs, and words that are nova's or ours.
UUIDS = """
    Aggregate.uuid Cloud.other_allocations Group.uuid Guest.allocations
    Guest.group Guest.uuid Host.uuid Image.id Migration.allocations
    Migration.uuid Provider.aggregates Provider.parent Provider.root
    Provider.uuid
"""
VOCABULARY = """
    Cloud.custom_traits Cloud.hook_mismatches Cloud.nova_version Cloud.options
    Cloud.placement_version Cloud.read_at Cloud.usage_period ConfigProblem.code
    ConfigProblem.message ConfigProblem.remedy ConfigProblem.severity
    Fault.time Gap.name Group.policy Guest.busy_cpus Guest.pci_aliases
    Guest.task_state Guest.vm_state GuestCPU.features GuestCPU.model
    GuestCell.thread_policy Host.cpu_info Host.hypervisor_type Host.metrics
    Host.supported_instances HostCell.physnets Image.disk_format Migration.kind
    Migration.status PCIPool.product_id PCIPool.tags PCIPool.vendor_id
    Port.physnet Port.vnic_type PortRequest.resources PortRequest.traits
    Provider.inventories Provider.traits
"""


def filled(kind, marker):
    """A value of this type, with its field's name in every string."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if dataclasses.is_dataclass(kind):
        return kind(
            **{
                name: filled(hint, f'@{kind.__name__}.{name}@')
                for name, hint in typing.get_type_hints(kind).items()
            }
        )
    if origin is typing.Literal:
        return parts[0]
    if origin in (typing.Union, types.UnionType):
        return filled(parts[0], marker)
    if origin is abc.Mapping:
        return {filled(parts[0], marker): filled(parts[1], marker)}
    if origin:
        return origin(
            filled(each, marker) for each in parts if each is not ...
        )
    return marker if kind in (str, object) else kind(1)


def test_only_the_declared_fields_keep_their_text():
    anonymous = anonymize.anonymize(filled(model.Cloud, ''))
    kept = set(re.findall('@([^@]+)@', repr(anonymous)))
    assert kept == {*UUIDS.split(), *VOCABULARY.split()}


def test_a_blazar_pool_hides_its_project_and_still_admits_it():
    project = 'c0ffee' * 5 + '00'
    pool = model.Aggregate(
        '1', 'lease', (), {project: 'x', 'blazar:owner': 'x'}
    )
    guest = model.Guest(
        '2',
        'vm',
        model.Flavor('m', 1, 1),
        project,
        hints={'reservation': ('lease',)},
    )
    cloud = anonymize.anonymize(
        model.Cloud(aggregates=(pool,), guests=(guest,))
    )
    assert project not in repr(cloud)
    ((pool,), (guest,)) = cloud.aggregates, cloud.guests
    assert guest.project_id in pool.metadata
    assert guest.hints == {'reservation': (pool.name,)}
