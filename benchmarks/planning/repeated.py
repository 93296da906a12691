"""One shape of request again and again, in the evaluator and in simulate.

Each request filters and weighs every host, and then places its guest.
"""

from collections.abc import Callable
import statistics
import time

from benchmarks.planning import cloud as clouds
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator import evaluator
from nova_sched_ext.evaluator.room import hypothetical_guest
from nova_sched_ext.simulator.embedded import services
from nova_sched_ext.simulator.play import conductor

_FLAVORS = 'general.4', 'pinned.4'
_SIMULATED, _EVALUATED = 5, 50


def measure(hosts: int) -> list[dict[str, object]]:
    cloud = clouds.build(hosts)
    flavors = [flavor for flavor in cloud.flavors if flavor.name in _FLAVORS]
    with evaluator.opened(cloud) as asking:

        def evaluate(guest: model.Guest) -> None:
            question = asking.ask(guest)
            question.place(question.ranked()[0])

        ours = [_median(evaluate, flavor, _EVALUATED) for flavor in flavors]
    with services.running(cloud) as nova:
        player = conductor.Conductor(nova)

        def simulate(guest: model.Guest) -> None:
            (task,) = player.schedule_boot([guest])
            player.build(task)
            if task.error:
                raise SystemExit(task.error)

        real = [_median(simulate, flavor, _SIMULATED) for flavor in flavors]
    return [
        {
            'Hosts': hosts,
            'Flavor': flavor.name,
            'simulate, ms': round(1000 * slow),
            'Evaluator, ms': round(1000 * fast, 1),
            'Cheaper': round(slow / fast),
        }
        for flavor, slow, fast in zip(flavors, real, ours, strict=True)
    ]


def _median(
    serve: Callable[[model.Guest], None], flavor: model.Flavor, times: int
) -> float:
    """CPU seconds, without the first request."""
    seconds = []
    for number in range(1 + times):
        guest = hypothetical_guest.guest(flavor, number=number)
        started = time.process_time()
        serve(guest)
        seconds.append(time.process_time() - started)
    return statistics.median(seconds[1:])
