#!/usr/bin/env python3
"""Stands in for ssh and scp, with which nova copies a disk in a cold move."""

import os
import sys


def _on(address: str, word: str) -> str:
    """Where this host sees a path of another host."""
    return word.replace('/run/nova', f'/run/hosts/{address}/nova', 1)


def main(program: str, *arguments: str) -> None:
    words = [w for w in arguments if w not in ('-o', 'BatchMode=yes')]
    if program.endswith('scp'):
        paths = [_on(*w.split(':', 1)) if ':' in w else w for w in words[-2:]]
        command = ['cp', '-r', *paths]
    else:
        command = [_on(words[0], word) for word in words[1:]]
    os.execvp(command[0], command)


if __name__ == '__main__':
    main(*sys.argv)
