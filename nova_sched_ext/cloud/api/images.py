"""Servers' images, as Glance and Cinder have them now."""

from collections.abc import Mapping
import functools
from typing import Any

from nova_sched_ext import errors
from nova_sched_ext.cloud import http
from nova_sched_ext.cloud.api import session

Image = Mapping[str, Any]


class Images:
    def __init__(self, apis: session.Session) -> None:
        self._glance = http.Client(apis.service('image'))
        self._cinder = http.Client(apis.service('block-storage'))
        self._known: dict[str, Image | None] = {}
        self._glance_is_down = False

    def of(self, server: Any) -> Image | None:
        """Empty if its image is deleted, and None if no service says."""
        if not server['image']:
            return self._of_root_volume(server)
        image = server['image']['id']
        if image not in self._known and not self._glance_is_down:
            try:
                self._known[image] = self._glance.get(f'/images/{image}')
            except errors.Error as error:
                deleted = isinstance(error, http.NotFound)
                self._known[image] = {} if deleted else None
                # Each further try could cost a whole timeout.
                self._glance_is_down = isinstance(error, http.Outage)
        return self._known.get(image)

    def _of_root_volume(self, server: Any) -> Image | None:
        """Cinder keeps a copy of the properties of a volume's image."""
        volumes = [
            self._bootable[attached['id']]
            for attached in server['os-extended-volumes:volumes_attached']
            if attached['id'] in self._bootable
        ]
        if len(volumes) > 1:
            root = server['OS-EXT-SRV-ATTR:root_device_name']
            volumes = [
                volume
                for volume in volumes
                if any(a['device'] == root for a in volume['attachments'])
            ]
        if len(volumes) != 1:
            return None
        return {'min_ram': 0, **volumes[0].get('volume_image_metadata', {})}

    @functools.cached_property
    def _bootable(self) -> dict[str, Any]:
        """Every project's bootable volumes, by ID."""
        listed = self._cinder.listed(
            '/volumes/detail', 'volumes', all_tenants=1, bootable='true'
        )
        try:
            return {volume['id']: volume for volume in listed}
        except errors.Error:
            return {}
