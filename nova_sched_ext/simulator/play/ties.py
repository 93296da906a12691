"""Makes a simulated scheduler break ties in the same way on every run.

Nova leaves the order of equal hosts to a set, and Placement leaves the order
of equal devices to its database. Here both come in the order of their names.
"""

from typing import Any

from nova_sched_ext.cloud import model


def fix_order(cloud: model.Cloud, placement: Any, host_manager: Any) -> None:
    """Changes only this client and this HostManager, not their classes."""
    names = {provider.uuid: provider.name for provider in cloud.providers}
    ask_placement = placement.get_allocation_candidates
    load_hosts = host_manager.get_host_states_by_uuids

    def by_provider_names(candidate: Any) -> Any:
        taken = sorted(
            (names[uuid], sorted(share['resources']))
            for uuid, share in candidate['allocations'].items()
        )
        # Two candidates may differ only in which group has which provider.
        mapped = sorted(
            (group, sorted(map(names.__getitem__, uuids)))
            for group, uuids in candidate['mappings'].items()
        )
        return taken, mapped

    def candidates_in_order(*args: Any, **kwargs: Any) -> Any:
        reply = ask_placement(*args, **kwargs)
        if reply and reply[0]:
            reply[0].sort(key=by_provider_names)
        return reply

    def hosts_in_order(*args: Any, **kwargs: Any) -> list[Any]:
        hosts = load_hosts(*args, **kwargs)
        return sorted(hosts, key=lambda host: (host.host, host.nodename))

    placement.get_allocation_candidates = candidates_in_order
    host_manager.get_host_states_by_uuids = hosts_in_order
