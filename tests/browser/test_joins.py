"""From a meeting to work, and dictation."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.audio import whisper_folder
from tests.support.browser import assert_sound_on_both
from tests.support.recordings import SUBTITLES, give_microphone, imported
from tests.support.task_page import TaskPage
from tests.support.waiting import wait_for


@pytest.fixture
def server(install):
    install.env["KANDEV_WHISPER_MODEL"] = whisper_folder()
    return install.start()


def test_selected_passages_are_queued_on_a_new_and_on_an_existing_task(phone, server, project):
    page = phone
    existing = project.session(task=project.task("Speed"))
    project.session("shell", project.task("Scripts"))
    url = imported(server, SUBTITLES)
    page.goto(url)
    dialog = page.get_by_role("dialog")

    def queue(instruction, task, *times):
        for time in times:
            page.get_by_label(f"Select the passage at {time}").check()
        page.get_by_role("button", name="Queue on a task").click()
        expect(dialog).to_contain_text(
            re.compile(r"members of Work \((admin, member|member, admin)\) will see these words")
        )
        dialog.get_by_label("Instruction").fill(instruction)
        dialog.get_by_label("Task", exact=True).select_option(label=task)
        for absent in ("Shell", "Scripts"):
            expect(dialog).not_to_contain_text(absent)
        if task.startswith("New task"):
            dialog.get_by_label("Model").select_option("Deep")
            # With every field that the dialog has.
            assert_sound_on_both(page)
        dialog.get_by_role("button", name="Add to the queue").click()
        expect(dialog).to_be_hidden()
        # A toast stays for as long as it has the focus, however long the agent takes to start.
        page.get_by_role("button", name="Open the task").last.focus()
        return wait_for(lambda: [text for text in project.prompts() if text.startswith(instruction)], "the prompt")[0]

    prompt = queue("Make it fast", "Speed", "0:01", "1:05")
    assert prompt.endswith(
        "> [00:00:01] Chair: The budget page is slow.\n>\n> [00:01:05] Guest: Let us cache the totals."
    )
    assert project.said(existing, "prompt") == [prompt]

    link = f"{server.url}{url}?t=65.50"
    assert link in queue("Add a cache", "New task in Work", "1:05")
    assert [each["model"] for each in project.log("prompt")] == ["fast", "deep"]
    page.get_by_role("button", name="Open the task").last.click()
    expect(page).to_have_title(re.compile("Add a cache"))
    page.goto(TaskPage(page).messages.locator(".typed").get_by_role("link", name=link).get_attribute("href"))
    expect(page.locator("[data-at][aria-current]")).to_have_text("Let us cache the totals.")


def test_dictation_goes_into_the_draft_and_keeps_no_audio(desktop, server, project):
    give_microphone(desktop)
    task = TaskPage(desktop, project.session())
    task.box.fill("Note:")
    task.button("Dictate").click()
    expect(task.button("Finish dictating")).to_be_focused()
    desktop.evaluate("window.spoken")
    with desktop.expect_request("**/api/dictation"):
        task.button("Finish dictating").click()
    expect(task.button("Dictate")).to_be_visible(timeout=600_000)
    expect(task.box).to_have_value(re.compile("^Note: .*young man"))
    desktop.reload()
    expect(task.box).to_have_value(re.compile("young man"))
    assert (project.prompts(), list(server.home.glob("files/**/*"))) == ([], [])
    assert server.ok("GET", "/api/sessions?kind=recording")["total"] == 0


def test_a_dictation_is_part_of_its_prompt_and_is_lost_only_on_purpose(tabs, desktop, project):
    tabs.expect_error("status of 409")
    give_microphone(desktop)
    task, answers = TaskPage(desktop, project.busy_session()), []
    desktop.route("**/api/dictation", lambda route: route.fulfill(**answers.pop(0)))
    busy = {"status": 409, "json": {"code": "CONFLICT", "error": "Busy."}}

    def dictate():
        task.button("Dictate").click()
        expect(task.button("Finish dictating")).to_contain_text(re.compile(r"0:(?!00)\d\d"))

    dictate()
    task.box.click()
    desktop.keyboard.press("Escape")
    expect(task.button("Dictate")).to_be_visible()

    answers += [busy, {"json": {"text": "the logs"}}]
    dictate()
    task.box.click()
    task.type("Delete\nnext")
    task.outbox.get_by_role("button", name="Try again").click()
    task.shows("Delete the logs")

    answers += [busy, {"json": {"text": "step"}}]
    dictate()
    task.button("Finish dictating").click()
    failure = desktop.get_by_role("alert").filter(has_text="Busy.")
    failure.get_by_role("button", name="Try again").click()
    expect(task.box).to_have_value("next step")
    expect(failure).to_be_hidden()
