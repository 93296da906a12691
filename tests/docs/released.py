"""``python -m tests.docs.released``: the names of the Python API page."""

import importlib
import inspect
import pathlib
import pkgutil
import re
import sys

PAGE = pathlib.Path(__file__).parents[2] / 'doc/source/python-api.rst'
PACKAGE = 'nova_sched_ext'


def parts():
    table = PAGE.read_text().partition('list-table')[2].split('\n\n')[1]
    return re.findall(r'``([\w.*]+)``', table)


def listing(wanted):
    """{dotted name: its parameters, or None}. Optional ones end in '='."""
    found = {}
    for part in wanted:
        name = f'{PACKAGE}.{part.removesuffix(".*")}'
        target = pkgutil.resolve_name(name)
        if not inspect.ismodule(target):
            found.update(_describe(name, target))
            continue
        modules = [target]
        if part.endswith('.*'):
            modules += [
                importlib.import_module(f'{name}.{each.name}')
                for each in pkgutil.iter_modules(target.__path__)
            ]
        for module in modules:
            source = inspect.getsource(module)
            for key in re.findall(
                r'(?m)^(?:def |class )?([A-Za-z]\w*)(?: =|[(:])', source
            ):
                if key != 'LOG' and hasattr(module, key):
                    value = getattr(module, key)
                    found.update(_describe(f'{module.__name__}.{key}', value))
    return {k.removeprefix(f'{PACKAGE}.'): v for k, v in sorted(found.items())}


def _describe(name, value):
    ours = str(getattr(value, '__module__', '')).startswith(PACKAGE)
    yield name, _parameters(value) if ours else None
    if ours and inspect.isclass(value):
        for owner in value.__mro__:
            for key in vars(owner) if PACKAGE in owner.__module__ else ():
                if not key.startswith('_'):
                    yield f'{name}.{key}', _parameters(getattr(value, key))


def _parameters(value):
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    # The standard library makes these, differently in each release.
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in found) or (
        inspect.isclass(value) and hasattr(value, '__members__')
    ):
        return None
    return [
        f'{"*" * (p.kind is p.KEYWORD_ONLY)}{p.name}'
        f'{"=" * (p.default is not p.empty)}'
        for p in found
    ]


if __name__ == '__main__':
    for name, parameters in listing(sys.argv[1:] or parts()).items():
        print(name, *parameters or ())
