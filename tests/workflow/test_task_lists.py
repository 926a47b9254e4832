import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev_sessions.models import Session
from kandev_tasks.list_parser import Item, read_list
from kandev_workflow.steps import save_step
from tests.support.forms import Tab, browser_of


@pytest.mark.parametrize(
    "text",
    [
        "One\nTwo",
        "\ufeffOne  \r\n\r\n Two\r\n",
        "    One\n    Two",
        "- [ ] One\n- [x] Done\n  with its note\n* [ ] Two\n- [ ]",
        "# Tonight\n\n  1. One\n  2) Two\n\n---\n## Later",
        "Here is the plan:\n 9. One\n10. Two",
        "•\tOne\n•\u00a0Two",
        "1、One\n2、Two",
        "☐ One\n☑ Done\n[] Two",
        "```markdown\n- One\n- Two\n```\n",
    ],
)
def test_list_is_read_as_people_paste_it(text):
    assert read_list(text) == [Item("One"), Item("Two")]


@pytest.mark.parametrize(
    "line", ["-v is ignored", "1.5 is out", "#12 is flaky", "[x](x.md) is stale", "**Bold**", "Fix:"]
)
def test_line_that_only_looks_marked_is_kept_whole(line):
    assert read_list(line) == [Item(line)]


def test_nothing_that_describes_a_task_is_lost():
    long = "word " * 60 + "end"
    first, second, third = read_list(f"- One:\n\tWhy\n\n\t- [ ] part\n- Two\n```\n# kept\nmake\n```\n- {long}\n  More")
    assert first == Item("One:", "Why\n\n- [ ] part")
    assert second == Item("Two", "```\n# kept\nmake\n```")
    assert (len(third.title), third.description) == (200, f"{long}\n\nMore")


@pytest.mark.parametrize(("text", "cause"), [("# Only\n- [x] done", "no task"), ("a\n" * 101, "at most 100")])
def test_list_that_is_empty_or_too_long_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        read_list(text)


@given(st.lists(st.sampled_from(["\n", "\r", " ", "\t", "- ", "1.", "[x]", "[ ]", "# ", "```", ":", "e\u0301" * 70])))
def test_any_text_gives_titles_of_one_line_or_a_refusal(pieces):
    with contextlib.suppress(Invalid):
        for item in read_list("".join(pieces)):
            assert 0 < len(item.title) <= 200
            assert item.title.splitlines() == [item.title.strip()]


@pytest.mark.parametrize(("chained", "states"), [("on", ["starting", "idle", "idle"]), ([], ["starting"] * 3)])
def test_form_adds_the_tasks_once_and_only_the_first_of_a_chain_starts(local, member, stranger, chained, states):
    step = save_step(local.workspace.pk, name="Work", agent_id=local.agent.pk, prompt="{{title}}")
    route = f"/workspaces/{local.workspace.pk}/new-tasks"
    assert browser_of(stranger).get(route).status_code == 404
    tab = Tab(browser_of(member), route)
    for _ in range(2):
        assert tab.save(text="A\r\nB\r\nC", step=step.pk, chained=chained).status_code == 302
    tasks = list(local.workspace.tasks.order_by("created_at"))
    assert [task.title for task in tasks] == ["A", "B", "C"]
    assert [Session.objects.get(task=task).state for task in tasks] == states
    assert [wait.other for wait in tasks[2].waits.all()] == ([tasks[1]] if chained else [])
