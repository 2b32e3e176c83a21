"""The statements of every turn: compiled once by SQLAlchemy, and given straight to the driver.

Through a `Connection`, they would take twice the CPU.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import exc

Row = Mapping[str, Any]

# Up to this many, psycopg runs statements faster one by one than in a pipeline.
_FEW = 3


class Cursor:
    """Statements must be made once, since each is remembered, and have no values bound."""

    def __init__(self, cursor: Any, dialect: sa.Dialect) -> None:
        self._cursor, self._dialect = cursor, dialect

    def execute(self, statement: sa.ClauseElement, row: Row) -> Any:
        """Return the driver's cursor."""
        return self._cursor.execute(_sql(statement, tuple(row), self._dialect), row)

    def execute_many(self, statement: sa.ClauseElement, rows: Sequence[Row]) -> None:
        if len(rows) > _FEW:
            self._cursor.executemany(_sql(statement, tuple(rows[0]), self._dialect), rows)
        else:
            for row in rows:
                self.execute(statement, row)


@contextmanager
def transaction(engine: sa.Engine) -> Generator[Cursor]:
    driver_error = engine.dialect.loaded_dbapi.Error
    try:
        with closing(connection := engine.raw_connection()):
            try:
                with closing(connection.cursor()) as cursor:
                    yield Cursor(cursor, engine.dialect)
                connection.commit()
            except driver_error:
                connection.invalidate()
                raise
    except driver_error as error:
        raise exc.DBAPIError.instance(None, None, error, driver_error) from error


@cache
def _sql(statement: sa.ClauseElement, columns: tuple[str, ...], dialect: sa.Dialect) -> str:
    return str(statement.compile(dialect=dialect, column_keys=columns))
