"""The program that the tests give to ``maintain``: ``RECORD HOST``."""

import sys

from integration import contents
from integration import processes


def main(record: str, host: str) -> None:
    compute = contents.connect('admin').compute
    held = list(compute.servers(all_projects=True, compute_host=host))
    with open(record, 'a') as stream:
        print(host, len(held), file=stream)
    processes.stop(f'nova-compute-{host}')
    processes.start_again(f'nova-compute-{host}')


if __name__ == '__main__':
    main(*sys.argv[1:])
