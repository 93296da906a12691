"""One request's own calls to Placement, through nova's report client."""

from typing import Any

from nova.scheduler.client import report
from oslo_log import log as logging

LOG = logging.getLogger(__name__)

#: The microversion of nova's own candidate queries.
VERSION = '1.36'


class Placement:
    """Reads that never raise, and that stop at the first failure.

    A Placement that is down may take a time-out to say so, and a request
    must not wait for that once per host.
    """

    def __init__(self, global_request_id: str | None) -> None:
        self._global_request_id = global_request_id
        self.failed = False

    def get(self, url: str) -> Any:
        """The JSON body, or None if Placement cannot be read."""
        if self.failed:
            return None
        try:
            response = report.report_client_singleton().get(
                url, version=VERSION, global_request_id=self._global_request_id
            )
            if response.status_code == 200:
                return response.json()
            if response.status_code == 404:
                # The provider was deleted meanwhile; Placement itself is up.
                return None
            cause = f'HTTP {response.status_code}'
        except Exception as error:
            cause = f'{type(error).__name__}: {error}'
        self.failed = True
        LOG.warning(
            'Placement cannot be read (GET %s: %s). For this request the '
            'filters refuse what they cannot prove safe, and the weighers '
            'that need it are neutral.',
            url,
            cause,
        )
        return None
