"""Whether a host honours what a guest asks about SMT."""

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.analysis import guests
from nova_sched_ext.model import Refusal
from nova_sched_ext.policy import cpu
from nova_sched_ext.policy import smt


def has_threads(host: model.Host) -> bool | None:
    """Whether a host's topology shows sibling threads; None without one."""
    if not host.numa_cells:
        return None
    return cpu.threads_per_core(host.numa_cells) > 1


def judge_guest(
    cloud: index.Index, guest: model.Guest, host: model.Host
) -> Refusal | None:
    """Does a host honour a guest's thread policy and SMT trait?"""
    by_trait = guests.smt_by_trait(guests.traits(guest), cloud.smt_trait)
    return judge(
        guests.thread_policy(guest),
        by_trait,
        cloud.smt_trait in cloud.traits_of(host),
        has_threads(host),
    )


def judge(
    policy: str | None, by_trait: str | None, trait: bool, threads: bool | None
) -> Refusal | None:
    return smt.judge(policy, has_trait=trait, has_threads=threads) or (
        smt.judge(by_trait, has_trait=trait, has_threads=None)
    )
