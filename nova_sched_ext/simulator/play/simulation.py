"""A cloud file's requests, run in order."""

from collections.abc import Iterator, Sequence
import contextlib
import dataclasses
import random

from nova_sched_ext.checks.scheduler import assumed
from nova_sched_ext.cloud import index as cloud_index
from nova_sched_ext.cloud import model
from nova_sched_ext.cloud.file import location
from nova_sched_ext.cloud.file import scenario
from nova_sched_ext.evaluator import declared_guests
from nova_sched_ext.evaluator.state import State
from nova_sched_ext.evaluator.to_nova import options
from nova_sched_ext.evaluator.to_nova import plugin_switch
from nova_sched_ext.evaluator.to_nova import specs
from nova_sched_ext.progress import Progress
from nova_sched_ext.simulator import final_state
from nova_sched_ext.simulator import results
from nova_sched_ext.simulator.fast import services as fast_services
from nova_sched_ext.simulator.play import conductor

Requests = Sequence[scenario.Boot | scenario.Change]


def simulate(
    given: scenario.Scenario,
    compare: bool,
    seed: int,
    progress: Progress,
    fast: bool = False,
) -> list[results.Run]:
    given = dataclasses.replace(given, cloud=assumed.scheduler(given.cloud))
    given = declared_guests.settle(given, progress)
    _check_requests(given)
    # Stock nova runs first, because the hook cannot be taken out again.
    clouds = (
        [plugin_switch.stock(given), plugin_switch.with_plugin(given)]
        if compare
        else [plugin_switch.as_configured(given)]
    )
    return [
        _run(cloud, given.requests, seed, progress, fast) for cloud in clouds
    ]


def _check_requests(given: scenario.Scenario) -> None:
    """Find what nova's API would reject before the long part starts."""
    checked = set()
    with options.applied(given.cloud):
        for request in given.requests:
            if isinstance(request, scenario.Boot):
                guest = request.guests[0]
            elif request.flavor:
                guest = model.Guest(specs.ANY_GUEST, '', request.flavor)
            else:
                continue
            asked = repr((guest.flavor, guest.image_properties))
            if asked in checked:
                continue
            checked.add(asked)
            try:
                specs.build(guest, given.cloud.device_profiles)
            except location.Invalid as error:
                raise error.under(*request.place) from None


@contextlib.contextmanager
def _started(
    cloud: model.Cloud, progress: Progress, fast: bool
) -> Iterator[conductor.Conductor]:
    if fast:
        with fast_services.running(state := State(cloud)) as in_memory:
            yield conductor.Conductor(in_memory, state)
        return
    # Importing Placement takes a second, which --fast does without.
    from nova_sched_ext.simulator.embedded import services

    with services.running(cloud, progress=progress) as nova:
        yield conductor.Conductor(nova)


def _run(
    cloud: model.Cloud,
    requests: Requests,
    seed: int,
    progress: Progress,
    fast: bool,
) -> results.Run:
    kind = plugin_switch.kind_of(cloud)
    total = sum(
        len(r.guests) for r in requests if isinstance(r, scenario.Boot)
    )
    provider_names = {p.uuid: p.name for p in cloud.providers}
    with _started(cloud, progress, fast) as nova:
        random.seed(seed)
        tasks, booted = [], 0
        for index, action, task in _play(nova, requests):
            tasks.append((index, action, task))
            booted += action == 'boot'
            progress(f'Scheduling ({kind})', booted, total)
        filters = tuple(options.CONF.filter_scheduler.enabled_filters)
    outcomes = tuple(
        results.Outcome(
            request=index,
            action=action,
            guest=task.guest.name,
            uuid=task.guest.uuid,
            host=task.guest.host,
            error=task.error,
            failed_claims=task.failed_claims,
            allocations={
                provider_names.get(uuid, uuid): amounts
                for uuid, amounts in task.guest.allocations.items()
            },
        )
        for index, action, task in tasks
    )
    after = cloud_index.Index(nova.state.current())
    placed = {o.uuid for o in outcomes if o.host and not o.error}
    return results.Run(
        kind,
        filters,
        outcomes,
        tuple(final_state.loads(after)),
        tuple(final_state.problems(after, placed)),
        tuple(sorted(cloud.disabled_cells)),
    )


def _play(
    nova: conductor.Conductor, requests: Requests
) -> Iterator[tuple[int, str, conductor.Task]]:
    """Yields each guest's task, with its request's position and action."""
    # In a burst, all boots are scheduled before any compute claims one.
    unclaimed: list[conductor.Task] = []

    def build() -> None:
        while unclaimed:
            nova.build(unclaimed.pop(0))

    for index, request in enumerate(requests):
        if isinstance(request, scenario.Change):
            build()
            for task in _change(nova, request):
                yield index, request.action, task
            continue
        together = request.mode == 'multi-create'
        for guests in [request.guests] if together else zip(request.guests):
            if request.mode != 'burst':
                build()
            tasks = nova.schedule_boot(guests)
            unclaimed += tasks
            if request.mode != 'burst':
                build()
            yield from ((index, 'boot', task) for task in tasks)
    build()


def _change(
    nova: conductor.Conductor, request: scenario.Change
) -> Iterator[conductor.Task]:
    known = nova.state.guests
    guests = [known[uuid] for uuid in request.guest_uuids if uuid in known]
    for name in dict.fromkeys(request.host_names):
        guests += [guest for guest in known.values() if guest.host == name]
    if request.action == 'evacuate':
        # Hosts that fail together take none of each other's guests.
        failed = {*request.host_names, *(guest.host for guest in guests)}
        for host in list(nova.state.hosts):
            if host.name in failed:
                nova.computes.change_host(host.uuid, up=False)
    for guest in guests:
        if request.action == 'delete':
            yield nova.delete(guest)
            continue
        try:
            yield nova.move(guest, request.action, request.flavor, request.to)
        except location.Invalid as error:
            yield conductor.Task(guest, error=error.cause)
