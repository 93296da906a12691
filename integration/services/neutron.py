"""A stand-in for Neutron in which every listing is empty.

Nova lists ports and networks even for a server that has none.
"""

import json
from typing import Any


def application(environ: dict[str, Any], start_response: Any) -> list[bytes]:
    version, _, collection = environ['PATH_INFO'].strip('/').partition('/')
    status = '200 OK'
    body: dict[str, Any]
    if collection.startswith('quotas/'):
        body = {'quota': {'port': -1}}
    elif environ['REQUEST_METHOD'] != 'GET' or '/' in collection:
        status = '404 Not Found'
        body = {'NeutronError': {'message': 'This Neutron is a stand-in.'}}
    elif version and collection:
        body = {collection.replace('-', '_'): []}
    else:
        link = {'rel': 'self', 'href': f'http://{environ["HTTP_HOST"]}/v2.0/'}
        body = {
            'versions': [{'id': 'v2.0', 'status': 'CURRENT', 'links': [link]}]
        }
    start_response(status, [('Content-Type', 'application/json')])
    return [json.dumps(body).encode()]
