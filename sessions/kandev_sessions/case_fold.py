"""Comparing text without regard to case, in any script. SQLite's own functions know only ASCII."""

import re
import unicodedata
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Func, TextField

ACCENT = "[\u0300-\u036f]"
# Unicode does not take these for a letter and an accent.
STROKED, UNSTROKED = "ØŁĐĦ", "OLDH"


def fold(text: str | None) -> str | None:
    # Lower, then upper, so that ß matches SS and both Greek sigmas match. Turkish has İ as the capital of i.
    return text and unicodedata.normalize("NFC", text.lower().upper()).replace("İ", "I")


def unaccent(folded: str | None) -> str | None:
    bare = re.sub(ACCENT, "", unicodedata.normalize("NFD", folded or ""))
    return folded and unicodedata.normalize("NFC", bare).translate(str.maketrans(STROKED, UNSTROKED))


def register_sqlite_functions(connection: BaseDatabaseWrapper, **signal: Any) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("kandev_fold", 1, fold, deterministic=True)
        connection.connection.create_function("kandev_unaccent", 1, unaccent, deterministic=True)


class Folded(Func):
    """`fold` in SQL. PostgreSQL uses ICU's rules, whatever the database's own locale is."""

    function = "kandev_fold"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: BaseDatabaseWrapper) -> Any:
        upper = 'NORMALIZE(UPPER(LOWER((%(expressions)s)::text COLLATE "und-x-icu")), NFC)'
        return self.as_sql(compiler, connection, template=f"REPLACE({upper}, 'İ', 'I')")


class Unaccented(Func):
    """`unaccent` in SQL. PostgreSQL's own is an extension, which our role may not be allowed to create."""

    function = "kandev_unaccent"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: BaseDatabaseWrapper) -> Any:
        bare = f"NORMALIZE(REGEXP_REPLACE(NORMALIZE(%(expressions)s, NFD), '{ACCENT}', '', 'g'), NFC)"
        return self.as_sql(compiler, connection, template=f"TRANSLATE({bare}, '{STROKED}', '{UNSTROKED}')")
