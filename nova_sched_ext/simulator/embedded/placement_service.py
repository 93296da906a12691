"""Real Placement in this process, loaded in bulk."""

from collections.abc import Callable, Iterable, Iterator
import contextlib
import io
import pathlib
from typing import Any

from keystoneauth1 import adapter
from keystoneauth1 import session
from keystoneauth1 import token_endpoint
import os_resource_classes as orc
import os_traits
from oslo_config import cfg
from placement import conf as placement_conf
from placement import db_api
from placement import deploy
from placement.db.sqlalchemy import models
import requests
import webob

from nova_sched_ext.cloud import model
from nova_sched_ext.simulator.embedded import sqlite

_ENDPOINT = 'http://placement.invalid'
_FIRST_CUSTOM_CLASS_ID = 10000
_UNKNOWN_OWNER = '00000000-0000-0000-0000-000000000000'

#: Told of each request and its response.
Listener = Callable[[requests.PreparedRequest, requests.Response], None]


class _InProcess(requests.adapters.BaseAdapter):
    """Hands requests to a WSGI application. It opens no socket."""

    def __init__(self, application: Any, listeners: list[Listener]) -> None:
        super().__init__()
        self._application = application
        self._listeners = listeners

    def send(
        self, request: requests.PreparedRequest, *args: Any, **kwargs: Any
    ) -> requests.Response:
        body = request.body or b''
        reply = webob.Request.blank(
            request.url,
            method=request.method,
            headers=dict(request.headers),
            body=body.encode() if isinstance(body, str) else body,
        ).get_response(self._application)
        response = requests.Response()
        response.status_code = reply.status_code
        response.headers.update(reply.headers)
        response.raw = io.BytesIO(reply.body)
        response.request, response.url = request, request.url or ''
        for listener in self._listeners:
            listener(request, response)
        return response

    def close(self) -> None:
        pass


def client_of(application: Any, listeners: list[Listener]) -> Any:
    """A keystoneauth adapter, as nova's report client wants one."""
    transport = requests.Session()
    transport.trust_env = False
    transport.adapters.clear()
    transport.mount(_ENDPOINT, _InProcess(application, listeners))
    return adapter.Adapter(
        session.Session(
            auth=token_endpoint.Token(_ENDPOINT, 'admin'), session=transport
        ),
        service_type='placement',
        raise_exc=False,
    )


@contextlib.contextmanager
def running(cloud: model.Cloud, path: pathlib.Path) -> Iterator[Any]:
    """Placement's WSGI application. Its token is ``admin``."""
    config = cfg.ConfigOpts()
    placement_conf.register_opts(config)
    overrides = {
        ('api', 'auth_strategy'): 'noauth2',
        ('placement_database', 'connection'): sqlite.url(path),
        # No policy file of this machine may apply.
        ('oslo_policy', 'policy_file'): f'{path}.policy',
        ('oslo_policy', 'policy_dirs'): [],
    }
    with contextlib.ExitStack() as stack:
        for (group, name), value in overrides.items():
            config.set_override(name, value, group)
            # Placement's groups share their overrides with every ConfigOpts.
            stack.callback(config.clear_override, name, group)
        config(
            [], default_config_files=[], default_config_dirs=[], use_env=False
        )
        engine = stack.enter_context(
            sqlite.opened(path, db_api.placement_context_manager)
        )
        with engine.begin() as connection:
            models.BASE.metadata.create_all(connection)
            _load(connection, cloud)
        yield deploy.loadapp(config)


def _consumers(
    cloud: model.Cloud,
) -> Iterator[tuple[str, str, str, model.Allocations]]:
    for guest in cloud.guests:
        owner = guest.project_id, guest.user_id
        if guest.allocations:
            yield guest.uuid, *owner, guest.allocations
        if guest.migration and guest.migration.allocations:
            yield guest.migration.uuid, *owner, guest.migration.allocations
    for uuid, allocations in cloud.other_allocations.items():
        yield uuid, _UNKNOWN_OWNER, _UNKNOWN_OWNER, allocations


def _load(connection: Any, cloud: model.Cloud) -> None:
    def numbered(mapped: Any, column: str, ids: dict[str, int]) -> None:
        rows = ({'id': i, column: value} for value, i in ids.items())
        sqlite.insert(connection, mapped, rows)

    providers = cloud.providers
    consumers = list(_consumers(cloud))
    provider_ids = _ids(p.uuid for p in providers)
    class_ids = _class_ids(cloud)
    trait_ids = _ids(
        sorted(
            cloud.custom_traits.union(
                os_traits.get_traits(), *(p.traits for p in providers)
            )
        )
    )
    aggregate_ids = _ids(a for p in providers for a in sorted(p.aggregates))
    project_ids = _ids(project for _, project, _, _ in consumers)
    user_ids = _ids(user for _, _, user, _ in consumers)
    numbered(models.ResourceClass, 'name', class_ids)
    numbered(models.Trait, 'name', trait_ids)
    numbered(models.PlacementAggregate, 'uuid', aggregate_ids)
    numbered(models.Project, 'external_id', project_ids)
    numbered(models.User, 'external_id', user_ids)
    tables: dict[Any, Iterable[sqlite.Row]] = {
        models.ResourceProvider: (
            {
                'id': provider_ids[p.uuid],
                'uuid': p.uuid,
                'name': p.name,
                'root_provider_id': provider_ids.get(
                    p.root, provider_ids[p.uuid]
                ),
                'parent_provider_id': provider_ids.get(p.parent or ''),
            }
            for p in providers
        ),
        models.Inventory: (
            {
                'resource_provider_id': provider_ids[p.uuid],
                'resource_class_id': class_ids[name],
                **vars(inventory),
            }
            for p in providers
            for name, inventory in p.inventories.items()
        ),
        models.ResourceProviderTrait: (
            {
                'resource_provider_id': provider_ids[p.uuid],
                'trait_id': trait_ids[trait],
            }
            for p in providers
            for trait in p.traits
        ),
        models.ResourceProviderAggregate: (
            {
                'resource_provider_id': provider_ids[p.uuid],
                'aggregate_id': aggregate_ids[aggregate],
            }
            for p in providers
            for aggregate in p.aggregates
        ),
        models.Consumer: (
            {
                'uuid': uuid,
                'project_id': project_ids[project],
                'user_id': user_ids[user],
                'generation': 1,
            }
            for uuid, project, user, _ in consumers
        ),
        models.Allocation: (
            {
                'consumer_id': uuid,
                'resource_provider_id': provider_ids[provider],
                'resource_class_id': class_ids[name],
                'used': amount,
            }
            for uuid, _, _, allocations in consumers
            for provider, amounts in allocations.items()
            for name, amount in amounts.items()
            # A snapshot is not atomic, so a provider can be missing.
            if provider in provider_ids and name in class_ids
        ),
    }
    for mapped, rows in tables.items():
        sqlite.insert(connection, mapped, rows)


def _ids(values: Iterable[str]) -> dict[str, int]:
    return {value: i for i, value in enumerate(dict.fromkeys(values), 1)}


def _class_ids(cloud: model.Cloud) -> dict[str, int]:
    """Placement tells custom classes from standard ones by their ID."""
    names = {name for p in cloud.providers for name in p.inventories}
    custom = sorted(names.difference(orc.STANDARDS))
    return {
        **{name: i for i, name in enumerate(orc.STANDARDS)},
        **{name: i for i, name in enumerate(custom, _FIRST_CUSTOM_CLASS_ID)},
    }
