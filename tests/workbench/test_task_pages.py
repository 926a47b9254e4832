import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import translation
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.text import fenced
from kandev.workbench.fences import Part, split_at_fences
from kandev.workbench.views.conversation import PAGE
from kandev_git.sentences import GIT_SAID
from kandev_queue.prompts import Sender
from kandev_queue.queues import locked_queue
from kandev_recordings.models import Job
from kandev_routing.intake import add_request
from kandev_runner.sentences import NO_CHECKPOINT
from kandev_sessions.models import Message, Session, Track
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_workflow.moves import request_move
from kandev_workflow.removal import archive_task
from kandev_workflow.steps import apply_template
from kandev_workflow.tasks import create_task
from kandev_workflow.workspaces import create_workspace
from tests.support.queues import LocalSession, every_row
from tests.support.sessions import recording


@pytest.fixture
def client(client, member):
    client.force_login(member)
    return client


def messages_url(line):
    return f"/conversations/{line.identity.session_id}/{line.identity.session_incarnation_id}/messages"


def record(line, *messages):
    with locked_queue(line.identity) as queue:
        queue.record(*messages)
    return messages


def ids_in(html):
    return [int(each) for each in re.findall(r'data-id="(\d+)"', html)]


def test_a_stranger_finds_nothing_and_changes_nothing(client, local, stranger):
    line = local.busy_session("waiting")
    client.force_login(stranger)
    task, message, before = f"/tasks/{line.identity.task_id}", line.prompts().get().pk, every_row()
    reads = [task, f"{task}/header", f"{task}/list", messages_url(line)]
    for route in [*reads, f"{messages_url(line)}/{message}", f"{messages_url(line)}/{message}/text"]:
        assert client.get(route).status_code == 404, route
    writes = [f"{task}/{name}" for name in ("edit", "new-session", "hand-over", "make-current", "unarchive")]
    for route in [*writes, f"/tasks/new?workspace={local.workspace.pk}"]:
        assert client.post(route, {"title": "Mine", "agent": SHELL}).status_code == 404, route
    assert line.identity.task_id not in client.get("/").text
    assert every_row() == before


def test_a_page_never_reads_the_successor_of_its_session(client, local):
    line = local.session()
    assert client.get(messages_url(line.recreate())).status_code == 200
    assert client.get(messages_url(line)).status_code == 404


def test_older_pages_and_changes_cover_every_message_once(client, local):
    line = local.session()
    messages = record(line, *(Message(kind="answer", text=str(n)) for n in range(2 * PAGE + 1)))
    page = client.get(messages_url(line)).json()
    cursor, seen = page["cursor"], ids_in(page["html"])
    while page["more"]:
        page = client.get(messages_url(line), {"before": seen[0]}).json()
        seen = ids_in(page["html"]) + seen
    assert seen == [message.pk for message in messages]

    changed = record(line, messages[0], Message(kind="notice", text="new"))
    page = client.get(messages_url(line), {"after": cursor}).json()
    assert ids_in(page["html"]) == [message.pk for message in changed]
    assert ids_in(client.get(messages_url(line), {"after": page["cursor"]}).json()["html"]) == []
    assert client.get(messages_url(line), {"after": "x"}).status_code == 400


@pytest.mark.parametrize("backlog", [["waiting"], []], ids=["paused", "failed"])
def test_a_failure_is_shown_in_the_readers_language_and_stored_in_english(client, local, backlog):
    line = local.busy_session(*backlog)
    local.workspace.steps.update(agent=Session.objects.get().agent)
    line.finish("failed", reason=NO_CHECKPOINT % (GIT_SAID % "<b>"))
    with translation.override("pt"):
        own = translation.gettext("No checkpoint was saved. %s") % (translation.gettext("Git said: %s") % "&lt;b&gt;")
    portuguese = {"Accept-Language": "pt"}
    assert own in client.get(messages_url(line), headers=portuguese).json()["html"]
    assert own in client.get("/", headers=portuguese).text
    assert Message.objects.get(kind="notice").text == "No checkpoint was saved. Git said: <b>"


def test_a_huge_answer_shows_its_ends_and_links_to_the_whole(client, local):
    line, text = local.session(), f"<start>{'x' * 1_000_000}<end>"
    [message] = record(line, Message(kind="answer", text=text))
    html = client.get(messages_url(line)).json()["html"]
    assert len(html) < 50_000
    assert "&lt;start&gt;" in html
    assert "&lt;end&gt;" in html
    whole = client.get(re.search(r'href="(\S+/text)"', html)[1])
    assert (whole.text, whole["Content-Type"]) == (message.text, "text/plain; charset=utf-8")


def test_a_new_task_takes_its_title_from_the_prompt_and_starts(client, local):
    client.post("/tasks/new", {"prompt": "Fix it\r\nand test it", "agent": local.agent.pk})
    session = Session.objects.get()
    assert (session.task.title, LocalSession(local, session).starting()) == ("Fix it", ["Fix it\nand test it"])


def test_a_refused_new_task_keeps_what_was_typed(client, local):
    assert "Give a prompt or a title." in client.post("/tasks/new", {"prompt": " ", "agent": SHELL}).text
    assert "y" * 20_001 in client.post("/tasks/new", {"prompt": "y" * 20_001, "agent": SHELL}).text
    assert not Task.objects.exists()


def test_a_first_step_with_its_own_prompt_starts_the_task_alone(client, local):
    local.workspace.steps.filter(position=0).update(agent=local.agent, prompt="Plan it")
    client.post("/tasks/new", {"prompt": "Fix it", "agent": SHELL})
    session = LocalSession(local, Session.objects.get())
    assert (session.agent, session.starting(), session.waiting()) == (local.agent, ["Plan it"], [])


def test_a_title_is_offered_as_the_first_prompt_to_any_agent_but_shell(client, local):
    route = f"/tasks/{local.task('Remove the cache').pk}"
    assert client.get(route).context["new_session"].initial["prompt"] == "Remove the cache"
    AgentProfile.objects.exclude(pk=SHELL).delete()
    assert client.get(route).context["new_session"].initial == {"agent": SHELL, "prompt": "", "base_branch": ""}


def test_home_lists_what_waits_for_this_person(client, local, admin):
    def needs():
        return [(item.status.label, item.status.reason) for item in client.get("/").context["items"]]

    failed, archived = local.busy_session("waiting"), local.busy_session("waiting")
    for line in (failed, archived):
        line.finish("failed", reason="No credit.")
    archive_task(archived.identity.task_id)
    local.paused_session("held on purpose")
    Task.objects.filter(pk=local.task().pk).update(attention="move_loop")
    add_request(media_type="movie", title="Heat", year=1995, tmdb_id=949)
    loop = ("Loop stopped", Task.Attention.MOVE_LOOP.label)
    held = ("Held", "Auto-run is off, so these prompts wait.")
    assert needs() == [("Paused", "The last turn failed. No credit."), held, loop]

    failed.do("cancel")
    track = recording(admin, {"1:Chair": []}).tracks.get()
    Track.objects.update(has_audio=True)
    Job.objects.create(track=track, model_problem="missing")
    assert needs() == [("Failed", "The last turn failed. No credit."), held, loop]
    client.force_login(admin)
    assert needs()[3:] == [("Recording", "The speech model cannot be loaded."), ("Routing", "Waiting for a library")]


def test_more_tasks_and_messages_take_no_more_queries(client, local):
    line = local.busy_session("waiting")
    local.paused_session("waiting"), local.busy_session("waiting").finish("failed")
    record(line, Message(kind="tool", text="The first one has the task's folder looked up"))
    record(line, *(Message(kind="answer", text="Fewer than eight are measured in one query less") for _ in range(8)))

    def queries():
        with CaptureQueriesContext(connection) as made:
            for route in ("/", f"/tasks/{line.identity.task_id}"):
                assert client.get(route).status_code == 200
        return len(made)

    few = queries()
    for _ in range(3):
        local.busy_session("waiting"), local.paused_session("waiting"), local.busy_session("waiting").finish("failed")
        record(line, *(Message(kind=kind, text="text") for kind in ("answer", "tool", "thought", "prompt")))
    assert queries() == few


def test_a_task_opens_on_its_agent_while_a_step_runs_its_script(client, local):
    apply_template(local.workspace.pk, local.agent, "make test")
    line = local.session()
    request_move(line.identity.task_id, local.workspace.steps.get(name="Test").pk, Sender.person(local.user))
    page, shell = f"/tasks/{line.identity.task_id}", Session.objects.get(is_current=True, agent=SHELL)
    answer = client.get(page)
    assert answer.context["session"].pk == line.identity.session_id
    assert f'href="{page}?session={shell.pk}">Watch it' in answer.text
    assert client.get(page, {"session": shell.pk}).context["session"] == shell


def test_board_leads_to_the_tasks_own_workspace(client, local, admin, member, tmp_path):
    other = create_workspace(admin, name="Zed", path=str(tmp_path), members=[member])
    links = client.get(f"/tasks/{create_task(other, 'Task').pk}").text
    assert (f'href="/workspaces/{other.pk}"' in links, 'href="/board"' in links) == (True, False)


def test_a_prompts_fenced_code_is_a_block_and_the_rest_stays_as_typed(client, local):
    session = local.session()
    session.add("*a*\n\n" + fenced("```\n<b>") + "\n\n```unclosed"), session.send()
    html = client.get(messages_url(session), {"after": 0}).json()["html"]
    assert re.findall(r'<(?:code|p class="typed")[^>]*>(.*?)</', html, re.DOTALL) == [
        "*a*",
        "```\n&lt;b&gt;",
        "```unclosed",
    ]


@given(st.text("`a \n"), st.text("`a \n"))
def test_whatever_kandev_fences_is_shown_whole_as_code(code, after):
    assert split_at_fences(f"words\n\n{fenced(code)}\n{after}")[:2] == [Part("words", False), Part(code, True)]
