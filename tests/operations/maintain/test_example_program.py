"""The manual's example program, with a script in place of ssh."""

import os
import pathlib
import subprocess

import pytest

PROGRAM = pathlib.Path(__file__).parents[3] / 'examples/maintenance/patch-host'

# It runs nothing. After the reboot is asked for, it answers with each word of
# $AFTER_REBOOT in turn, and then repeats the last.
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
printf '%s\\n' "$2" >> hosts
shift 2
case "$*" in
*dist-upgrade) exit "$UPGRADE_STATUS" ;;
*reboot) printf '%s\\n' $AFTER_REBOOT > answers; exit 255 ;;
*boot_id)
    [ -e answers ] || { echo old; exit; }
    read -r answer < answers
    [ "$(wc -l < answers)" = 1 ] || sed -i 1d answers
    echo "$answer" >> answered
    [ "$answer" != down ] || exit 255
    echo "$answer" ;;
esac
"""


@pytest.fixture
def patch(tmp_path):
    for name, text in (('ssh', SSH), ('sleep', '#!/bin/sh\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(after_reboot, host='host.invalid', upgrade_status=0):
        return subprocess.run(
            [PROGRAM, host],
            cwd=tmp_path,
            env={
                'PATH': f'{tmp_path}{os.pathsep}{os.defpath}',
                'AFTER_REBOOT': after_reboot,
                'UPGRADE_STATUS': str(upgrade_status),
            },
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def test_it_returns_only_after_the_reboot(patch, tmp_path):
    assert patch('old old down down new').returncode == 0
    answered = (tmp_path / 'answered').read_text()
    assert answered.split() == ['old', 'old', 'down', 'down', 'new']


@pytest.mark.parametrize('after_reboot', ['old', 'down'])
def test_it_fails_unless_the_host_boots_again(patch, after_reboot):
    done = patch(after_reboot)
    assert done.returncode == 1
    assert 'host.invalid did not come back' in done.stderr


def test_a_failed_upgrade_is_not_followed_by_a_reboot(patch, tmp_path):
    assert patch('new', upgrade_status=100).returncode == 100
    assert not (tmp_path / 'answers').exists()


def test_the_hosts_name_stays_one_argument(patch, tmp_path):
    name = '-v two words *'
    assert patch('new', host=name).returncode == 0
    assert set((tmp_path / 'hosts').read_text().splitlines()) == {name}
