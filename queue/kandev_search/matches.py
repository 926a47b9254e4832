"""The SQL of each database's text search: FTS5 on SQLite, and a GIN index of a `tsvector` on PostgreSQL."""

from typing import Any

from django.db import connection, transaction
from django.db.models import Max, QuerySet

from kandev_search.models import ChangedPath, Indexed, IndexedMessage
from kandev_search.terms import Query
from kandev_tasks.models import Task, Workspace

RECENT_ROWS = 10_000
MERGED_PAGES = 200
# SQLite's triggers put a row here when a session or a task is deleted.
DELETIONS = "kandev_search_deletions"


def matching_ids(model: type[Indexed], query: Query, workspaces: QuerySet[Workspace], most: int) -> list[int]:
    """List the newest rows of these workspaces that have all of the query's terms."""
    if not query.terms:
        return []
    table = model._meta.db_table
    allowed, values = workspaces.order_by().values("pk").query.sql_with_params()
    visible = f"{Task._meta.db_table} task WHERE task.id = hit.task_id AND task.workspace_id IN ({allowed})"
    if connection.vendor == "sqlite":
        match = " ".join(f'"{term}"' for term in query.terms) + "*" * query.ends_open
        # CROSS JOIN keeps the index outermost, where it yields the newest first and stops at the limit.
        sql = f"""SELECT hit.id FROM {table}_fts fts CROSS JOIN {table} hit ON hit.id = fts.rowid CROSS JOIN {visible}
            AND {table}_fts MATCH %s ORDER BY fts.rowid DESC LIMIT %s"""
        return _column(sql, *values, match, most)

    match = " & ".join(f"'{term}'" for term in query.terms) + ":*" * query.ends_open

    def newest_of(rows: str, *arguments: Any) -> list[int]:
        # OFFSET keeps the planner from swapping the two ways, since it cannot tell how common a word's start is.
        sql = f"""SELECT hit.id FROM (SELECT id, task_id, vector FROM {table} WHERE {rows} OFFSET 0) hit, {visible}
            AND hit.vector @@ %s::tsquery ORDER BY hit.id DESC LIMIT %s"""
        return _column(sql, *arguments, *values, match, most)

    # GIN collects every match before it yields one, so a common word is quicker to find among the newest rows.
    last = model._base_manager.aggregate(last=Max("pk"))["last"] or 0
    recent = newest_of("id > %s ORDER BY id DESC", last - RECENT_ROWS)
    return recent if len(recent) == most or last <= RECENT_ROWS else newest_of("vector @@ %s::tsquery", match)


def _column(sql: str, *values: Any) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return [row[0] for row in cursor.fetchall()]


def purge_deleted_terms() -> bool:
    """Do one step of merging FTS5's segments, which keep a deleted row's terms until then. Say if more is due."""
    if connection.vendor != "sqlite" or not _column(f"SELECT 1 FROM {DELETIONS}"):
        return False
    with transaction.atomic(), connection.cursor() as cursor:
        [begun] = _column(f"SELECT begun FROM {DELETIONS}")
        more = False
        for model in (IndexedMessage, ChangedPath):
            fts, before = f"{model._meta.db_table}_fts", connection.connection.total_changes
            # A negative count starts a merge of all segments into one, and a positive one goes on with it.
            cursor.execute(
                f"INSERT INTO {fts}({fts}, rank) VALUES ('merge', %s)", [MERGED_PAGES * (1 if begun else -1)]
            )
            more |= connection.connection.total_changes - before > 1
        cursor.execute(f"UPDATE {DELETIONS} SET begun = 1" if more else f"DELETE FROM {DELETIONS}")
    return more
