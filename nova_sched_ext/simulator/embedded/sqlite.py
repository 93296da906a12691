"""SQLite files behind oslo.db."""

import collections
from collections.abc import Iterable, Iterator, Mapping
import contextlib
import pathlib
from typing import Any

from oslo_db.sqlalchemy import enginefacade
import sqlalchemy

Row = Mapping[str, object]


def url(path: pathlib.Path) -> str:
    return sqlalchemy.URL.create(
        'sqlite', database=str(path)
    ).render_as_string()


@contextlib.contextmanager
def opened(path: pathlib.Path, serving: Any = None) -> Iterator[Any]:
    """An engine for a file.

    :param serving: a global context manager of nova or Placement, which uses
        this file for as long as it is open, whatever it was configured with.
    """
    manager: Any = enginefacade.transaction_context()
    manager.configure(connection=url(path), sqlite_synchronous=False)
    engine = manager.writer.get_engine()
    with contextlib.ExitStack() as stack:
        stack.callback(engine.dispose)
        if serving:
            stack.callback(serving.patch_factory(manager))
        yield engine


def insert(engine: Any, rows: Iterable[tuple[Any, Row]]) -> None:
    """Add each row to its model's table, in bulk and without the ORM."""
    tables = collections.defaultdict(list)
    for mapped, row in rows:
        tables[mapped.__table__].append(row)
    with engine.begin() as connection:
        for table, batch in tables.items():
            connection.execute(table.insert(), batch)


def delete(engine: Any, columns: Iterable[Any], value: str) -> None:
    """Delete the rows that have this value in one of the models' columns."""
    with engine.begin() as connection:
        for column in columns:
            connection.execute(
                sqlalchemy.delete(column.table).where(column == value)
            )
