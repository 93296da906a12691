"""Images' traits, as Glance has them now. Nova 34 does not show its copy."""

from collections.abc import Mapping

from nova_sched_ext.cloud import redact
from nova_sched_ext.cloud.api import session


class Traits:
    def __init__(self, glance: session.Service) -> None:
        self._glance = glance
        self._known: dict[str, Mapping[str, str] | None] = {}
        self._down = False

    def of(self, image: str) -> Mapping[str, str] | None:
        """None if the image is deleted or hidden, or Glance is down."""
        if image not in self._known and not self._down:
            try:
                self._known[image] = self._ask(image)
            except Exception:
                # Each further try could cost a whole timeout.
                self._down = True
        return self._known.get(image)

    def _ask(self, image: str) -> Mapping[str, str] | None:
        reply = self._glance.get(f'/images/{image}')
        if not reply.ok:
            return None
        return redact.pairs(
            {k: v for k, v in reply.json().items() if k.startswith('trait:')}
        )
