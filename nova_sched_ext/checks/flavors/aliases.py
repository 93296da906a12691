"""For which PCI aliases it is known how many devices empty hosts have."""

import json
from typing import Any

from nova_sched_ext.cloud import index

SPEC = 'pci_passthrough:alias'


class Aliases:
    """Nova lists only a host's free devices, and not those in use."""

    def __init__(self, cloud: index.Index) -> None:
        given: Any = cloud.cloud.options.get('pci', {}).get('alias') or []
        #: Each alias's product IDs. None stands for any product of a class.
        self._products: dict[str, set[str | None]] = {}
        for text in given if isinstance(given, list | tuple) else [given]:
            try:
                alias = json.loads(text) if isinstance(text, str) else text
                name, product = alias['name'].strip(), alias.get('product_id')
                self._products.setdefault(name, set()).add(
                    product and product.lower()
                )
            except (ValueError, KeyError, TypeError, AttributeError):
                # Nova refuses every alias then, and check-config says why.
                continue
        self._in_use = {
            product
            for guest in cloud.cloud.guests
            if guest.host and SPEC in guest.flavor.extra_specs
            for name in _names(guest.flavor.extra_specs[SPEC])
            for product in self._products.get(name, [None])
        }

    def are_countable(self, asked: str) -> bool:
        """Whether no guest can be using a device of these aliases."""
        # The scheduler's nova.conf need not have the aliases.
        if not self._products or None in self._in_use:
            return False
        return not self._in_use or all(
            self._products.get(name, set()).isdisjoint({None, *self._in_use})
            for name in _names(asked)
        )


def _names(asked: str) -> list[str]:
    return [part.partition(':')[0].strip() for part in asked.split(',')]
