"""Find the names that the package takes from nova's and Placement's modules.

Reading them from the source means that a new use is pinned with no list to
keep up.
"""

import ast
import collections
import importlib
import inspect
import pathlib
from typing import NamedTuple

import nova_sched_ext

PACKAGE = pathlib.Path(nova_sched_ext.__file__).parent
THEIRS = ('nova', 'placement')


class Use(NamedTuple):
    place: str
    #: For a call: how many positional arguments, and which keywords.
    call: tuple[int, tuple[str, ...]] | None = None
    #: Whether the call also unpacks arguments, which cannot be counted.
    unpacks: bool = False


def find(root=PACKAGE):
    """{dotted name: its uses}"""
    found = collections.defaultdict(list)
    for path in sorted(root.rglob('*.py')):
        tree = ast.parse(path.read_text())
        _Finder(path.relative_to(root.parent), found).visit(tree)
    return dict(sorted(found.items()))


def resolve(name):
    top, *parts = name.split('.')
    found = importlib.import_module(top)
    for part in parts:
        if inspect.ismodule(found) and not hasattr(found, part):
            found = importlib.import_module(f'{found.__name__}.{part}')
        else:
            found = getattr(found, part)
    return found


class _Finder(ast.NodeVisitor):
    def __init__(self, path, found):
        self._path = path
        self._found = found
        self._bound = {}

    def _note(self, name, node, *call):
        self._found[name].append(Use(f'{self._path}:{node.lineno}', *call))

    def _dotted(self, node):
        if isinstance(node, ast.Name):
            return self._bound.get(node.id)
        if isinstance(node, ast.Attribute):
            owner = self._dotted(node.value)
            return owner and f'{owner}.{node.attr}'
        return None

    def visit_Import(self, node):
        for alias in node.names:
            top = alias.name.partition('.')[0]
            if top in THEIRS:
                self._bound[alias.asname or top] = (
                    alias.name if alias.asname else top
                )
                self._note(alias.name, node)

    def visit_ImportFrom(self, node):
        if (node.module or '').partition('.')[0] in THEIRS:
            for alias in node.names:
                name = f'{node.module}.{alias.name}'
                self._bound[alias.asname or alias.name] = name
                self._note(name, node)

    def visit_FunctionDef(self, node):
        # A parameter may hide a module of its name.
        outer = self._bound
        hidden = {a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)}
        self._bound = {k: v for k, v in outer.items() if k not in hidden}
        self.generic_visit(node)
        self._bound = outer

    def visit_Assign(self, node):
        self.generic_visit(node)
        # As in: CONF = nova.conf.CONF
        (target, *_), name = node.targets, self._dotted(node.value)
        if name and isinstance(target, ast.Name) and node.col_offset == 0:
            self._bound[target.id] = name

    def visit_Attribute(self, node):
        if name := self._dotted(node):
            self._note(name, node)
        else:
            self.generic_visit(node)

    def visit_Call(self, node):
        name = self._dotted(node.func)
        if name is None:
            self.generic_visit(node)
            return
        plain = [a for a in node.args if not isinstance(a, ast.Starred)]
        keywords = tuple(k.arg for k in node.keywords if k.arg)
        counted = len(plain) + len(keywords)
        unpacks = counted < len(node.args) + len(node.keywords)
        self._note(name, node, (len(plain), keywords), unpacks)
        for argument in (*node.args, *node.keywords):
            self.visit(argument)
