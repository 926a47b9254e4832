"""How search slows as conversations grow: `pytest -qs tests/benchmarks/search.py`. Two servers are asked in turn."""

import time

from tests.benchmarks.growth import Subject, compare, subject, timed  # noqa: F401
from tests.support.waiting import wait_for

# Sessions of 250 messages, drawn from 5,000 texts of 30 words whose frequencies follow Zipf's law. The index's rows
# are written directly, since making the same terms again would be most of the run.
SEED = """
import random
from django.db import connection, transaction
from kandev_search.models import MessageCursor
from kandev_search.terms import terms_of
from kandev_sessions.models import Session
random.seed(1)
words = ["the"] + [f"w{n}x" for n in range(1, 20_000)]
weights = [1 / rank for rank in range(1, len(words) + 1)]
drawn = random.choices(words, weights, k=150_000)
texts = [" ".join(drawn[n : n + 30]) for n in range(0, len(drawn), 30)]
texts = [text + " migration" * (n % 100 == 0) for n, text in enumerate(texts)]
rare = "int_to_bytes in src/codec/util.py 修复数据库连接"
terms = {text: terms_of(text) for text in [*texts, rare]}
sessions = list(Session.objects.filter(agent="shell"))
with transaction.atomic(), connection.cursor() as cursor:
    for number, session in enumerate(sessions):
        rows = [(number * 250 + n + 1, random.choice(texts)) for n in range(250)]
        if number % (len(sessions) // 20) == 0:
            rows[0] = rows[0][0], rare
        cursor.execute(
            "INSERT INTO kandev_sessions_message"
            " (id, session_id, text, revision, kind, data, status, sender, created_at)"
            " VALUES " + ", ".join(["(%s, %s, %s, %s, 'answer', '{}', '', '', '2026-01-01')"] * 250),
            [value for n, (pk, text) in enumerate(rows, 1) for value in (pk, session.pk, text, n)],
        )
        if INDEXED:
            cursor.execute(
                "INSERT INTO kandev_search_indexedmessage (id, session_id, task_id, terms) VALUES "
                + ", ".join(["(%s, %s, %s, %s)"] * 250),
                [value for pk, text in rows for value in (pk, session.pk, session.task_id, terms[text])],
            )
    Session.objects.filter(agent="shell").update(message_revision=250)
    MessageCursor.objects.bulk_create(MessageCursor(session=each, revision=250) for each in sessions if INDEXED)
if connection.vendor == "postgresql":
    connection.cursor().execute("VACUUM ANALYZE")
"""
QUERIES = {
    "int_to_bytes": "a name in 20 messages",
    "src/codec/util.py": "a path in 20",
    "数据库": "a Chinese word in 20",
    "migration": "a word in 1% of them",
    "the": "a word in nearly all",
    "the int_to_bytes": "a common word and a rare one",
    "nowhere": "a word in none",
}


def seed(one, *, indexed):
    one.project.server.command("shell", "-v0", "-c", f"INDEXED = {indexed}\n{SEED}")


def search(one, q):
    return one.project.server.ok("GET", f"/api/search?q={q}")


def test_ten_times_the_messages(subject):  # noqa: F811
    small, large = subject(200), subject(2000)
    for one in (small, large):
        seed(one, indexed=True)
        assert search(one, "数据库")["total"] == 20
    for q, what in QUERIES.items():
        compare(f"50,000 to 500,000: {what}", lambda one, q=q: [timed(search, one, q)], small, large, 2)


def test_indexing_stored_conversations(subject):  # noqa: F811
    idle, busy = subject(1), subject(200)
    seed(busy, indexed=False)
    busy.project.server.stop()
    busy = Subject(busy.project.server, 0)
    began = time.monotonic()
    compare("idle to indexing: add", Subject.add, idle, busy, 2)
    assert search(busy, "数据库")["total"] < 20, "it had finished before the adds did"
    wait_for(lambda: time.sleep(1) or search(busy, "数据库")["total"] == 20, "the index", 900)
    print(f"\n50,000 stored messages were indexed in about {time.monotonic() - began:.0f} s")
