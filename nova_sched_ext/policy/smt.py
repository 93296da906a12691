"""``cpu_thread_policy`` as a trait."""

import os_traits

from nova_sched_ext import model
from nova_sched_ext import reasons

#: Nova's specification used this name, but Placement has never known it.
ALIAS = 'COMPUTE_SMT'
STANDARD_TRAIT: str = os_traits.HW_CPU_HYPERTHREADING


def placement_trait(smt_trait: str) -> str:
    """The name that Placement has for the ``smt_trait`` option's value."""
    return STANDARD_TRAIT if smt_trait == ALIAS else smt_trait


def wants_smt(thread_policy: str | None) -> bool | None:
    """True if the trait is required, False if forbidden, else None."""
    return {'require': True, 'isolate': False}.get(thread_policy or '')


def judge(
    thread_policy: str | None, *, has_trait: bool, has_threads: bool | None
) -> model.Refusal | None:
    """Does a host honour a thread policy?

    Sibling sets hold only usable CPUs, so they can disagree with the trait.
    The policy must hold by both.

    :param has_threads: whether the host's NUMA topology shows sibling
        threads; None if it has no topology.
    """
    wanted = wants_smt(thread_policy)
    if wanted is None or (
        has_trait == wanted and has_threads in (wanted, None)
    ):
        return None
    return model.Refusal(
        reasons.SMT_REQUIRED if wanted else reasons.SMT_FORBIDDEN,
        {'smt_trait': has_trait, 'sibling_threads': has_threads},
        lasting=True,
    )
