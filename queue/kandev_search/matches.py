"""The SQL of each database's text search: FTS5 on SQLite, and a GIN index of a `tsvector` on PostgreSQL."""

from dataclasses import dataclass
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


@dataclass(frozen=True)
class SearchPlan:
    """The parts of a statement that finds matching rows, which it calls `hit`."""

    rows: str
    condition: str
    values: list[Any]
    order: str = "hit.id"


def matching_ids(model: type[Indexed], query: Query, workspaces: QuerySet[Workspace], most: int) -> list[int]:
    """List the newest rows of these workspaces that have all of the query's terms."""
    if not query.terms:
        return []
    table = model._meta.db_table
    allowed, values = workspaces.order_by().values("pk").query.sql_with_params()

    def newest(plan: SearchPlan) -> list[int]:
        # CROSS JOIN keeps SQLite from starting with the tasks, so that it can stop at the limit.
        sql = f"""SELECT hit.id FROM {plan.rows} CROSS JOIN {Task._meta.db_table} task
            WHERE {plan.condition} AND task.id = hit.task_id AND task.workspace_id IN ({allowed})
            ORDER BY {plan.order} DESC LIMIT %s"""
        return _column(sql, *plan.values, *values, most)

    after = (model._base_manager.aggregate(last=Max("pk"))["last"] or 0) - RECENT_ROWS
    scan, index = (_sqlite_plans if connection.vendor == "sqlite" else _postgresql_plans)(table, query, after)
    # Both indexes collect every match of a word's start, so a common one is quicker to find among the newest rows.
    if after > 0 and len(recent := newest(scan)) == most:
        return recent
    return newest(index)


def _sqlite_plans(table: str, query: Query, after: int) -> tuple[SearchPlan, SearchPlan]:
    needles = [f" {term} " for term in query.terms]
    if query.ends_open:
        needles[-1] = needles[-1].rstrip()
    has_all = " AND ".join(["instr(' ' || hit.terms || ' ', %s)"] * len(needles))
    match = " ".join(f'"{term}"' for term in query.terms) + "*" * query.ends_open
    found = f"{table}_fts fts CROSS JOIN {table} hit ON hit.id = fts.rowid"
    return (
        SearchPlan(f"{table} hit", f"hit.id > %s AND {has_all}", [after, *needles]),
        SearchPlan(found, f"{table}_fts MATCH %s", [match], "fts.rowid"),
    )


def _postgresql_plans(table: str, query: Query, after: int) -> tuple[SearchPlan, SearchPlan]:
    match = " & ".join(f"'{term}'" for term in query.terms) + ":*" * query.ends_open
    # OFFSET keeps the planner from swapping the two plans, since it cannot tell how common a word's start is.
    recent = f"(SELECT id, task_id, vector FROM {table} WHERE id > %s ORDER BY id DESC OFFSET 0) hit"
    found = f"(SELECT id, task_id FROM {table} WHERE vector @@ %s::tsquery OFFSET 0) hit"
    return SearchPlan(recent, "hit.vector @@ %s::tsquery", [after, match]), SearchPlan(found, "true", [match])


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
