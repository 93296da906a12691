"""Images as Glance has them now."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from nova_sched_ext.cloud.api import session


class Images:
    def __init__(self, glance: session.Service) -> None:
        self._glance = glance
        self._known: dict[str, Mapping[str, Any] | None] = {}
        self._down = False

    def of(self, image: str) -> Mapping[str, Any] | None:
        """Empty if the image is deleted, and None if Glance does not say."""
        if image not in self._known and not self._down:
            try:
                self._known[image] = self._ask(image)
            except Exception:
                # Each further try could cost a whole timeout.
                self._down = True
        return self._known.get(image)

    def _ask(self, image: str) -> Mapping[str, Any] | None:
        reply = self._glance.get(f'/images/{image}')
        if reply.ok:
            return {'id': image, **reply.json()}
        return {} if reply.status_code == HTTPStatus.NOT_FOUND else None
