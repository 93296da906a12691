"""The real scheduler's faults, against the evaluator on the emptied cloud.

NSE_FAULT_CLOUDS=40 makes it the long run.
"""

import collections
import dataclasses
import os
import random
import re

import pytest

from nova_sched_ext import reasons
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.simulator.embedded import scheduler
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor
from tests.planner import clouds

CLOUDS = int(os.environ.get('NSE_FAULT_CLOUDS', 2))
#: These are true whether or not an empty host would take the guest.
EITHER_WAY = reasons.DEVICES_UNAVAILABLE, reasons.THREAD_POLICY_UNAVAILABLE
#: A thread policy is blamed only if it rules out a host that has room.
ASK_FOR_SMT = 'isolate', 'require', 'no-smt'


def refused_guests(rng, asking):
    """Each with whether some host would take it once all guests had left."""
    state, found = asking.state, []
    for flavor in state.cloud.flavors:
        guest = clouds.new_guest(rng, state, flavor)
        guest = dataclasses.replace(guest, group=None, hints={})
        question = asking.ask(guest)
        if not question.shape.refused and not question.fitting():
            found.append(guest)
    for uuid in list(state.guests):
        state.remove(uuid)
    return [(guest, bool(asking.ask(guest).fitting())) for guest in found]


@pytest.mark.parametrize('seed', range(CLOUDS))
def test_no_room_is_said_only_if_room_would_help(seed):
    rng = random.Random(seed)
    cloud = clouds.filled(rng, rng.choice([10, 60]), hosts=4)
    with evaluator.opened(cloud) as asking:
        refused = refused_guests(rng, asking)
    codes, wrong = collections.Counter(), []
    with services.running(cloud) as nova:
        manager = conductor.Conductor(nova).scheduler
        for guest, room_would_help in refused:
            spec = specs.build(guest, cloud.device_profiles)
            with pytest.raises(scheduler.Failed) as failure:
                scheduler.select(manager, spec, [guest], alternates=False)
            code = re.search(r'\[([a-z-]+)\]', str(failure.value))[1]
            codes[code] += 1
            said_full = code == reasons.NO_CAPACITY
            if said_full and guest.flavor.name.startswith(ASK_FOR_SMT):
                continue
            if code not in EITHER_WAY and room_would_help != said_full:
                wrong.append((code, guest.flavor.name, guest.zone))
    print(dict(codes))
    assert codes and not wrong
