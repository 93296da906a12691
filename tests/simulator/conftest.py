import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    """Saves the body of a cloud file, and returns its path."""

    def write(body, name='cloud.yaml'):
        path = tmp_path / name
        text = 'version: 1\n' + textwrap.dedent(body).lstrip('\n')
        path.write_text(text, encoding='utf-8')
        return path

    return write
