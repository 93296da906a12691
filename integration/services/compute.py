"""Run the real nova-compute on the driver beside this module."""

import sys

# Picks the concurrency mode, so it precedes every other nova import.
from nova.cmd import compute

# isort: split
from integration.services import driver

if __name__ == '__main__':
    # Nova looks for a driver only below nova.virt.
    sys.modules['nova.virt.integration'] = driver
    compute.main()
