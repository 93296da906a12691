"""Load an OpenStack API under gunicorn."""

import importlib
import sys


def load(module: str, *arguments: str) -> object:
    # The services parse the command line, which is gunicorn's.
    sys.argv[1:] = arguments
    return importlib.import_module(module).application
