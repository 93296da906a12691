"""Listings that nova repeats while a server is being built."""

from unittest import mock

import pytest

from nova_sched_ext.cloud.api import compute


def listed(*pages):
    client = compute.Client(transport=None)
    replies = [{'servers': [{'id': each} for each in page]} for page in pages]
    with (
        mock.patch.object(client, 'get', side_effect=replies),
        mock.patch.object(compute, 'time'),
    ):
        return ''.join(server['id'] for server in client.servers())


def test_a_repeated_page_is_asked_for_again():
    assert listed('ab', 'ab', 'ab', 'c', '') == 'abc'


def test_a_page_that_keeps_coming_is_an_error():
    with pytest.raises(compute.ComputeError, match='repeats a page'):
        listed(*['ab'] * 9)
