"""SQL that is compiled once. For the queue's small statements, compiling is most of the ORM's cost.

Use it only on the way of `get` or `add`, for what a turn asks several times, and for a task's status.
tests/benchmarks/prepared.py shows what it buys.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, CharField, Model, QuerySet, TextField

Row = TypeVar("Row")

# Placeholder arguments count from here. Text and integer fields both accept it, and no query uses it by chance.
FIRST_STAND_IN = 1_987_000_000
MOMENT = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d")
# Such a field passes such a value to the database as it is, so `write` need not ask it.
UNCONVERTED = {(CharField, str), (TextField, str), (BooleanField, bool)}


class Prepared(Generic[Row]):
    """Decorates a function that returns a queryset, and makes it return that queryset's rows.

    The function is compiled on stand-ins, so it may only compare text and integer fields with its arguments.
    All else in it is fixed from then on. For the time, use the database's own `Now()`.
    The rows are whole models without relations or annotations, or the tuples of `values_list`.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Row]]) -> None:
        self.build = build
        self.compiled = lru_cache(maxsize=4)(lambda arguments: _compile(build, arguments))

    def __call__(self, *arguments: str | int) -> list[Row]:
        sql, names, constants, converters, model = self.compiled(len(arguments))
        connection = connections[DEFAULT_DB_ALIAS]
        with connection.cursor() as cursor:
            cursor.execute(sql, dict(zip(names, arguments, strict=True), **constants))
            rows = list(map(list, cursor.fetchall()))
        for column, (steps, expression) in converters.items():
            for row in rows:
                for convert in steps:
                    row[column] = convert(row[column], expression, connection)
        attributes = _attributes(model) if model else []
        made: list[Any] = [model.from_db(DEFAULT_DB_ALIAS, attributes, row) if model else tuple(row) for row in rows]
        return made

    def first(self, *arguments: str | int) -> Row | None:
        return next(iter(self(*arguments)), None)


class Joined:
    """Like `Prepared`, but gives a tuple of the model at each path, or None. The path "" is the row itself."""

    def __init__(self, build: Callable[..., QuerySet[Any]], *models: tuple[str, type[Model]]) -> None:
        self.models = [model for _path, model in models]
        columns = [f"{path}__{name}".lstrip("_") for path, model in models for name in _attributes(model)]
        self.prepared = Prepared(lambda *arguments: build(*arguments).values_list(*columns))

    def __call__(self, *arguments: str | int) -> list[tuple[Any, ...]]:
        return [tuple(self._split(iter(row))) for row in self.prepared(*arguments)]

    def _split(self, row: Iterator[Any]) -> Iterator[Model | None]:
        for model in self.models:
            values = list(islice(row, len(names := _attributes(model))))
            is_missing = values[names.index(model._meta.pk.attname)] is None
            yield None if is_missing else model.from_db(DEFAULT_DB_ALIAS, names, values)


def _compile(build: Callable[..., QuerySet[Any, Any]], arguments: int) -> tuple[str, list[str], Any, Any, Any]:
    stand_ins = {str(FIRST_STAND_IN + index): f"argument{index}" for index in range(arguments)}
    queryset = build(*stand_ins)
    # Django has no public way to a queryset's SQL and its converters. The tests compare the rows with its own.
    compiler = queryset.query.get_compiler(DEFAULT_DB_ALIAS)
    sql, values = compiler.as_sql()
    if not stand_ins.keys() <= set(map(str, values)):
        raise TypeError("A prepared query must pass each of its arguments to the database unchanged.")
    again = build(*stand_ins).query.get_compiler(DEFAULT_DB_ALIAS).as_sql()[1]
    if list(map(str, again)) != list(map(str, values)) or any(MOMENT.match(str(value)) for value in values):
        raise TypeError("A prepared query would keep this time or changing value for good. Use Now(), or an argument.")
    converters = compiler.get_converters([column for column, *_ in compiler.select])
    model = queryset.model if queryset.query.default_cols else None
    # Named, since the SQLite backend would scan the whole statement for positional ones at every call.
    names = [stand_ins.get(str(value), f"constant{place}") for place, value in enumerate(values)]
    constants = {name: value for name, value in zip(names, values, strict=True) if str(value) not in stand_ins}
    sql = sql.replace("%%", "%%%%") % tuple(f"%({name})s" for name in names)
    return sql, list(stand_ins.values()), constants, converters, model


@cache
def _attributes(model: type[Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


def write(row: Model, *names: str) -> None:
    """Insert or update a row with cached SQL. Unlike `save`, it does not read back an id that the database made."""
    sql, fields = _write_statement(type(row), row._state.adding, names)
    connection = connections[DEFAULT_DB_ALIAS]
    values = []
    for field in fields:
        value = getattr(row, field.attname)
        values.append(value if (type(field), type(value)) in UNCONVERTED else field.get_db_prep_save(value, connection))
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


@cache
def _write_statement(model: type[Model], adding: bool, names: tuple[str, ...]) -> tuple[str, list[Any]]:
    meta = model._meta
    if adding:
        fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
        columns = ", ".join(f'"{field.column}"' for field in fields)
        return f'INSERT INTO "{meta.db_table}" ({columns}) VALUES ({", ".join(["%s"] * len(fields))})', fields
    fields = [field for field in meta.concrete_fields if (field.name in names if names else not field.primary_key)]
    columns = ", ".join(f'"{field.column}" = %s' for field in fields)
    return f'UPDATE "{meta.db_table}" SET {columns} WHERE "{meta.pk.column}" = %s', [*fields, meta.pk]
