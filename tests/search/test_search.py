"""Search through its route. The test plays the indexer's loop."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.urls import reverse

from kandev.workbench.editors import editor_links
from kandev_queue.queues import locked_queue
from kandev_search import results
from kandev_search.indexer import due_jobs, index_messages
from kandev_search.matches import matching_ids
from kandev_search.models import IndexedMessage
from kandev_search.terms import Query
from kandev_sessions.models import Message, Session
from kandev_tasks.models import AgentProfile, Workspace
from kandev_workflow.removal import delete_task
from tests.support.forms import Tab, browser_of
from tests.support.races import Racer
from tests.support.recordings import SUBTITLES

pytestmark = pytest.mark.both_databases

TEXTS = {
    "name": "Renamed `int_to_bytes` in src/codec/util.py.",
    "scattered": "An int is turned to some bytes by codec in src, see util and py.",
    "chinese": "我们修复了数据库连接的错误",
    "apart": "数据，库存",
    "accents": "A ação na Straße de İstanbul, ＦＵＬＬ width",
    "syntax": 'NOT "quoted" OR near(a) col:umn -minus 100%',
    "long": "filler " * 20_000 + "\x1b[31mfinally\x1b[0m it ends",
}


def index():
    while any([job() for job in due_jobs()]):  # noqa: C419
        pass


def say(line, *texts, kind="answer", **fields):
    messages = [Message(kind=kind, text=text, **fields) for text in texts]
    with locked_queue(line.identity) as queue:
        queue.record(*messages)
    return messages


def search(user, q, **query):
    response = browser_of(user).get("/api/search", {"q": q, **query})
    assert response.status_code == 200, response.text
    return response.json()


def excerpts(user, q, **query):
    return [hit["excerpt"] for hit in search(user, q, **query)["results"]]


def test_both_databases_find_the_same(local, admin, monkeypatch):
    names = {message.pk: name for message, name in zip(say(local.session(), *TEXTS.values()), TEXTS, strict=True)}
    index()
    expected = {
        "int_to_bytes": "name",
        "INT_TO_BY": "name",
        "to_bytes": "name",
        "bytes int": "scattered name",
        "src/codec/util.py": "name",
        "util.py renamed": "name",
        "util.py missing": "",
        "renam": "name",
        "re": "",
        "数据库": "chinese",
        "连接 修复": "chinese",
        "库": "apart chinese",
        "库数": "",
        "ACAO strasse istanbul full": "accents",
        "finally": "long",
        'NOT "quoted': "syntax",
        "col:umn -minus OR": "syntax",
        "near(a) 100%": "syntax",
        "bytes OR 错误": "",
        **dict.fromkeys(["", '"', "*", "'", "\\", "%", "_", "a:* & !b", "(((", "😀"], ""),
    }
    found = {q: " ".join(names[hit["message_id"]] for hit in search(admin, q)["results"]) for q in expected}
    assert found == expected
    # Asked for one hit, the scan of the newest rows answers, in place of the index.
    monkeypatch.setattr("kandev_search.matches.RECENT_ROWS", len(TEXTS) - 1)
    for q, wanted in expected.items():
        ids = matching_ids(IndexedMessage, Query.parse(q), Workspace.objects.all(), 1)
        assert [names[pk] for pk in ids] == wanted.split()[:1]
    assert excerpts(admin, "finally")[0].endswith("filler finally it ends")
    page = browser_of(admin).get("/search", {"q": "strasse"}).text
    assert "na <mark>Straße</mark> de" in page


def test_a_rewritten_message_is_found_by_its_new_words_alone(local, admin):
    line = local.session()
    [answer] = say(line, "Streaming wor")
    data = {"input": '{"command": "cd x\\nmake lint"}', "output": "E501", "locations": [{"path": "a/b.py"}]}
    say(line, "Run", kind="tool", data=data)
    index()
    answer.text = "Streaming words"
    with locked_queue(line.identity) as queue:
        queue.record(answer)
    index()
    assert excerpts(admin, "words") == excerpts(admin, "streaming") == ["Streaming words"]
    assert [len(excerpts(admin, q)) for q in ("make lint", "e501", "a/b.py")] == [1, 1, 1]


def test_a_slow_indexer_does_not_put_old_words_back(local, admin):
    line = local.session()
    [answer] = say(line, "First")
    slow = Racer(lambda: index_messages(Session.objects.get(), 0), pause_at="^BEGIN|FOR NO KEY UPDATE")
    answer.text = "Second"
    with locked_queue(line.identity) as queue:
        queue.record(answer)
    index()
    slow.result()
    assert IndexedMessage.objects.get().terms == "SECOND"


def test_pages_follow_each_other_past_the_counted_hits(local, admin, monkeypatch):
    monkeypatch.setattr(results, "COUNTED", 4)
    monkeypatch.setattr("kandev_search.matches.RECENT_ROWS", 5)
    monkeypatch.setattr("kandev_search.indexer.BATCH_MESSAGES", 4)
    say(local.session(), *(f"Hit {number}" for number in range(9)))
    index()
    pages = [search(admin, "hit", limit=3, offset=offset) for offset in (0, 3, 6)]
    assert [hit["excerpt"][-1] for page in pages for hit in page["results"]] == list("876543210")
    assert [page["total"] for page in pages] == [4, 7, 9]


def test_only_the_callers_workspaces_are_searched_and_never_a_recording(local, admin, stranger):
    say(local.session(), "The budget page")
    file = SimpleUploadedFile("talk.vtt", SUBTITLES.encode())
    assert browser_of(admin).post("/api/sessions/import", {"file": file}).status_code == 201
    index()
    assert excerpts(admin, "budget") == ["The budget page"]
    assert excerpts(admin, "budget", workspace_id="other") == []
    stranger.is_superuser = True
    stranger.save()
    assert search(stranger, "budget")["total"] == 0
    assert "<mark>" not in browser_of(stranger).get("/search/options", {"q": "budget"}).text
    assert "The <mark>budget</mark> page" in browser_of(admin).get("/sessions", {"q": "budget"}).text
    assert browser_of(admin).get("/api/search", {"q": "x" * 201}).status_code == 400


def test_the_sessions_of_one_task_are_listed_with_their_agents(local, admin):
    task = local.task().pk
    local.session(task, agent=AgentProfile.objects.create(name="Peeler", command=["peel"]))
    local.session(task, agent=AgentProfile.objects.create(name="Taster", command=["taste"]))
    page = browser_of(admin).get("/sessions").text
    assert "<bdi>Peeler</bdi>" in page
    assert "<bdi>Taster</bdi>" in page


def test_nothing_of_a_deleted_task_stays_in_the_index(local, admin):
    gone, kept = local.session(), local.session()
    say(gone, "zzsecret"), say(kept, "kept")
    index()
    delete_task(gone.identity.task_id)
    assert (excerpts(admin, "zzsecret"), list(IndexedMessage.objects.values_list("terms", flat=True))) == ([], ["KEPT"])
    index()
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            blocks = cursor.execute("SELECT block FROM kandev_search_indexedmessage_fts_data").fetchall()
        stored = b"".join(block for (block,) in blocks)
        assert (b"kept" in stored, b"zzsecret" in stored) == (True, False)


def test_the_board_filters_by_title_and_description(local, admin):
    local.task("Ação de login"), local.task("Other")
    page = browser_of(admin).get(reverse("board-columns", args=[local.workspace.pk]), {"q": "LOG acao"}).text
    assert ("de login" in page, "Other" in page) == (True, False)


@pytest.mark.parametrize(
    ("host", "links"),
    [
        ("", ["vscode://file/a%20b/%23c/", "cursor://file/a%20b/%23c/", "zed://file/a%20b/%23c"]),
        (
            "me@box",
            [
                "vscode://vscode-remote/ssh-remote+me@box/a%20b/%23c",
                "cursor://vscode-remote/ssh-remote+me@box/a%20b/%23c",
                "zed://ssh/me@box/a%20b/%23c",
            ],
        ),
    ],
)
def test_editors_links(host, links):
    assert list(editor_links("/a b/#c", host).values()) == links


def test_an_ssh_host_is_never_an_option(local, admin):
    tab = Tab(browser_of(admin), reverse("task-ssh-host", args=[local.task().pk]))
    assert (tab.save(host="-oProxyCommand=x").status_code, tab.save(host="me@box:22").status_code) == (200, 302)
