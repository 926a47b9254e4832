from tests.programs.conftest import workshop  # noqa: F401
from tests.support.firefox import ENTER, TAB, firefox
from tests.support.server import PASSWORD
from tests.support.waiting import wait_for


def test_prompts_are_lined_up_changed_and_run_in_order_and_the_terminal_works(workshop, tmp_path):  # noqa: F811
    project = workshop
    session, rows = project.busy_session(), "#entries .text"
    url = f"{project.server.url}/tasks/{session['task_id']}"
    with firefox(tmp_path / "profile") as tab:
        tab.goto(url)
        tab.click("[name=username]")
        tab.type(f"member{TAB}{PASSWORD}{ENTER}")
        tab.click("#prompt")
        tab.type(f"one{ENTER}two{ENTER}three{ENTER}a draft")
        tab.shows(rows, "one", "two", "three")
        tab.shows("#outbox li")

        tab.click("#entries li:nth-child(2) .roomy[data-does=edit]")
        tab.shows(".editor textarea", "two")
        tab.type(f" and a half{ENTER}")
        tab.shows(".editor")
        tab.shows(rows, "one", "two and a half", "three")
        tab.click("#entries li:nth-child(3) [popovertarget]")
        tab.click(":popover-open [data-does=up]")
        tab.shows(rows, "one", "three", "two and a half")

        tab.goto(url)
        tab.shows("#prompt", "a draft")
        project.touch()
        tab.shows(".answer", "Echo: [hold gate]", "Echo: one", "Echo: three", "Echo: two and a half")

        tab.goto(f"{url}/terminal")
        tab.click("#room[data-open]")
        tab.type(f"echo é$((6 * 7)){ENTER}")
        wait_for(lambda: "é42" in tab.texts(".xterm-rows > div"), "the answer")
        assert tab.errors == []
