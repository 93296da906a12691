"""SQLite files behind oslo.db."""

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


def insert(connection: Any, mapped: Any, rows: Iterable[Row]) -> None:
    """Add rows to a model's table, without the ORM."""
    if batch := list(rows):
        connection.execute(mapped.__table__.insert(), batch)


def delete(connection: Any, mapped: Any, column: str, value: object) -> None:
    table = mapped.__table__
    connection.execute(table.delete().where(table.c[column] == value))
