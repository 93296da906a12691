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
from oslo_config import cfg
from placement import conf as placement_conf
from placement import db_api
from placement import deploy
from placement.db.sqlalchemy import models
import requests
import webob

from nova_sched_ext.cloud import index
from nova_sched_ext.cloud import model
from nova_sched_ext.evaluator.candidates import generator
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
        models.BASE.metadata.create_all(engine)
        sqlite.insert(engine, _rows(cloud))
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


def _rows(cloud: model.Cloud) -> Iterator[tuple[Any, sqlite.Row]]:
    """Each row of Placement's database, with its model."""
    consumers = list(_consumers(cloud))
    providers = _ids(p.uuid for p in cloud.providers)
    classes = _class_ids(cloud)
    traits = _ids(sorted(generator.known_traits(index.Index(cloud))))
    aggregates = _ids(a for p in cloud.providers for a in sorted(p.aggregates))
    projects = _ids(project for _, project, _, _ in consumers)
    users = _ids(user for _, _, user, _ in consumers)
    for mapped, column, ids in (
        (models.ResourceClass, 'name', classes),
        (models.Trait, 'name', traits),
        (models.PlacementAggregate, 'uuid', aggregates),
        (models.Project, 'external_id', projects),
        (models.User, 'external_id', users),
    ):
        yield from ((mapped, {'id': i, column: v}) for v, i in ids.items())
    for p in cloud.providers:
        row: sqlite.Row = {
            'id': providers[p.uuid],
            'uuid': p.uuid,
            'name': p.name,
            'root_provider_id': providers.get(p.root, providers[p.uuid]),
            'parent_provider_id': providers.get(p.parent or ''),
        }
        yield models.ResourceProvider, row
        key = {'resource_provider_id': providers[p.uuid]}
        for name, amounts in p.inventories.items():
            row = {**key, 'resource_class_id': classes[name], **vars(amounts)}
            yield models.Inventory, row
        for trait in p.traits:
            row = {**key, 'trait_id': traits[trait]}
            yield models.ResourceProviderTrait, row
        for aggregate in p.aggregates:
            row = {**key, 'aggregate_id': aggregates[aggregate]}
            yield models.ResourceProviderAggregate, row
    for uuid, project, user, allocations in consumers:
        owner = {'project_id': projects[project], 'user_id': users[user]}
        yield models.Consumer, {'uuid': uuid, 'generation': 1, **owner}
        for provider, held in allocations.items():
            for name, amount in held.items():
                # A snapshot is not atomic, so a provider can be missing.
                if provider in providers and name in classes:
                    row = {
                        'consumer_id': uuid,
                        'resource_provider_id': providers[provider],
                        'resource_class_id': classes[name],
                        'used': amount,
                    }
                    yield models.Allocation, row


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
