"""A second agent's review: what it is told, what its verdict does, and where its comments go."""

import subprocess
from datetime import timedelta

import pytest
from django.utils import timezone

from kandev.core.errors import Conflict, Invalid
from kandev.workbench.forms.steps import TemplateForm
from kandev.workbench.inbox.detail import detail_of
from kandev_queue.models import QueueState, Turn
from kandev_queue.queues import locked_queue
from kandev_reviews import reviewer_prompt
from kandev_reviews.folders import delete_unused_copies, prepare_reviewer_folder
from kandev_reviews.models import Review
from kandev_reviews.requests import ask_for_review
from kandev_reviews.reviewer_prompt import begin_review
from kandev_reviews.verdicts import opinion_of
from kandev_runner.reviewer_calls import is_reviewers_tool
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Task
from kandev_tools.catalog import tools_of
from kandev_workflow.approvals import approve, withdraw_approval
from kandev_workflow.clock import run_due_timers
from kandev_workflow.landings import join_line, landing_of
from kandev_workflow.merge_loop import run_round
from kandev_workflow.retests import QUIET
from kandev_workflow.retries import RetryableFailure
from kandev_workflow.status import status_of
from kandev_workflow.steps import apply_template
from kandev_workflow.turn_end import fail_to_start, finish_turn
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.models import DiffStatus
from tests.support.fake_github import FakeGitHub
from tests.support.inbox import items_of
from tests.support.pull_request_board import PullRequestBoard
from tests.support.queues import LocalSession
from tests.support.repositories import Checkout
from tests.support.sandboxes import run_with


class Reviewer(LocalSession):
    """The session of the task's latest review, in which the test plays the runner and the agent."""

    def __init__(self, board):
        super().__init__(board, Review.objects.last().session)

    def begin(self):
        self.told, self.watcher = begin_review(self.identity), self.local.begin(self)
        return self

    def call(self, tool, **arguments):
        return tools_of(self.identity)[tool](**arguments).run(self.identity)

    def end(self, verdict="", outcome="completed", **ending):
        if verdict:
            self.call("submit_review", verdict=verdict, summary="In short")
        self.watcher.record(self.watcher.look(), ended=self.generation())
        self.watcher.close()
        self.finish(outcome, **ending)

    def refuse(self):
        self.call("add_review_comment", path="app.py", line=4, text="Name it four")
        self.end("request_changes")


@pytest.fixture
def critic(board, repository):
    update_workspace(board.workspace, sandbox=False)
    return board.other_agent()


@pytest.fixture
def task(board, critic):
    """It has passed its test, and its review is about to start."""
    apply_template(board.workspace.pk, board.agent, "make test", reviewer=critic)
    task = board.task("Count on")
    board.move(task, "Implement")
    rework(board, task, "echo 'fore = 4' >> app.py")
    return task


def rework(board, task, script):
    board.work(task, script)
    board.work(task)
    assert board.where(task) == "Agent review"


def standing(task):
    status = status_of(task)
    return status.state, status.reason, opinion_of(task.pk).standing


def test_comments_go_to_the_author_as_one_prompt_until_the_reviewer_approves(board, task, api):
    author, first = board.current(task), Reviewer(board).begin()
    assert standing(task) == ("working", "Other is reviewing it.", "pending")
    for part in ("Count on", "The tests passed on exactly these files", "$ make test", "3  three = 3\n4 +fore = 4"):
        assert part in first.told
    for _repeat in range(2):
        assert first.call("add_review_comment", path="app.py", line=1, text="Why one?")["code"] == "one = 1"
    first.refuse()

    [prompt] = author.starting()
    assert (board.where(task), author.waiting(), prompt.count("Why one?")) == ("Implement", [], 1)
    assert "In short" in prompt
    assert prompt.endswith("line 4 of app.py:\n\n```\nfore = 4\n```\n\nName it four")
    rework(board, task, "sed -i s/fore/four/ app.py")
    second = Reviewer(board).begin()
    assert second.identity != first.identity
    second.end("approve")
    assert (board.where(task), board.current(task).identity) == ("Review", author.identity)
    assert standing(task) == ("ready", "It has changes to review.", "approved")
    [item] = items_of(board.user)
    assert item.opinion.standing == "approved"

    client, route = api(board.user), f"/api/tasks/{task.pk}"
    new, old = client.get(f"{route}/reviews").data["reviews"]
    assert (new["verdict"], new["state"], new["asked_by"]) == (
        "approve",
        client.get(f"{route}/changes").data["state"],
        None,
    )
    assert (old["verdict"], old["standing"], len(old["comments"])) == ("request_changes", "outdated", 2)
    board.checkout(task).write({"app.py": "edited\n"})
    client.get(f"{route}/changes")
    assert opinion_of(task.pk).standing == "outdated"


@pytest.mark.parametrize(("verdict", "outcome"), [("", "completed"), ("approve", "failed"), ("approve", "stopped")])
def test_no_verdict_is_no_approval(board, task, api, verdict, outcome):
    Reviewer(board).begin().end(verdict, outcome)
    assert (board.where(task), *standing(task)) == ("Agent review", "needs_you", "Other gave no verdict.", "no_verdict")
    [again] = detail_of(board.fresh(task))["answers"]
    for _press in range(2):
        assert api(board.user).post(again.call.split()[1], again.body, format="json").status_code == 201
    assert Review.objects.count() == 2
    Reviewer(board).begin().end("approve")
    assert board.where(task) == "Review"


@pytest.mark.parametrize(("verdict", "retests"), [("approve", True), ("approve", False), ("request_changes", True)])
def test_a_verdict_does_not_count_for_files_that_changed_meanwhile(board, task, verdict, retests):
    board.workspace.steps.filter(is_test=True).update(retests=retests)
    reviewer = Reviewer(board).begin()
    board.checkout(task).write({"app.py": "a person's edit\n"})
    reviewer.end(verdict)
    assert (board.where(task), opinion_of(task.pk).standing) == (
        ("Test", "outdated") if retests else ("Agent review", "pending")
    )


@pytest.mark.parametrize(("script", "step"), [("true", "Review"), ("touch more", "Test")])
def test_a_prompt_sent_during_the_review_runs_with_the_author_before_the_task_moves(board, task, script, step):
    reviewer = Reviewer(board).begin()
    board.current(task).add("One more thing")
    reviewer.end("approve")
    assert (board.where(task), board.current(task).starting()) == ("Agent review", ["One more thing"])
    board.work(task, script)
    assert board.where(task) == step


def test_the_loop_limit_stops_a_reviewer_that_never_approves(board, task):
    Task.objects.update(automatic_moves={board.step("Implement").pk: 4})
    Reviewer(board).begin().refuse()
    rework(board, task, "touch again")
    Reviewer(board).begin().refuse()
    assert (board.where(task), status_of(task).cause, board.current(task).starting()) == ("Agent review", "loop", [])


@pytest.mark.parametrize("back", ["Test", "Done"])
def test_refused_work_never_goes_to_shell_or_on_to_a_merge(board, task, critic, back):
    board.set_step("Done", merges_on_entry=True)
    board.set_step("Agent review", critic, on_failure=back)
    reviewer = Reviewer(board).begin()
    reviewer.refuse()
    assert (board.where(task), board.current(task).agent) == ("Agent review", board.agent)
    assert "Name it four" in board.current(task).starting()[0]
    board.work(task)
    assert standing(task) == ("needs_you", "Other asks for changes.", "changes_requested")
    board.current(task).add("Do as it says")
    board.work(task, "touch fixed")
    assert board.where(task) == "Test"


@pytest.mark.both_databases
@pytest.mark.parametrize("edited", [False, True])
def test_a_review_that_a_restart_cut_off_goes_on(board, task, edited):
    reviewer = Reviewer(board).begin()
    reviewer.call("add_review_comment", path="app.py", line=4, text="Fine")
    reviewer.call("submit_review", verdict="approve")
    reviewer.restart()
    assert (status_of(task).state, opinion_of(task.pk).standing) == ("waiting", "pending")
    board.checkout(task).write({"more": "edited"} if edited else {})
    QueueState.objects.exclude(resume_at=None).update(resume_at=timezone.now() - timedelta(seconds=1))
    run_due_timers()
    reviewer.begin().end()
    assert Review.objects.get().comments.count() == (not edited)
    assert (board.where(task), opinion_of(task.pk).standing) == (
        ("Test", "no_verdict") if edited else ("Review", "approved")
    )


@pytest.mark.parametrize("at_limit", [False, True])
def test_a_reviewer_that_cannot_run_is_shown_and_gives_way_to_a_person(board, task, at_limit):
    reviewer = Reviewer(board).begin() if at_limit else Reviewer(board)
    with locked_queue(reviewer.identity) as queue:
        if at_limit:
            finish_turn(queue, 1, Turn.Outcome.FAILED, "Later", retryable=RetryableFailure(is_limit=True))
        else:
            fail_to_start(queue, 1, "No such program")
    status = status_of(task)
    assert (status.cause, status.session_id) == ("timer" if at_limit else "paused", reviewer.identity.session_id)
    assert [each.label for each in detail_of(board.fresh(task))["answers"]] == ["Resume"] * (not at_limit)
    approve(task, board.user)
    run_round()
    assert (board.where(task), status_of(task).cause) == ("Done", "merged")


@pytest.mark.parametrize("by_person", [True, False])
def test_only_a_persons_approval_of_these_files_takes_the_reviewers_place(board, task, by_person):
    board.move(task, "Test")
    if by_person:
        approve(task, board.user)
    else:
        join_line(task, board.step("Done"))
    board.work(task)
    assert (bool(landing_of(task)), status_of(task).cause) == ((True, "in_line") if by_person else (False, "turn"))


def test_a_reviewers_approval_does_not_merge_what_a_person_has_withdrawn(board, repository, task, critic):
    apply_template(board.workspace.pk, board.agent, "make test", merge=True, reviewer=critic)
    repository.commit("Meanwhile", {"later": "later"})
    Reviewer(board).begin().end("approve")
    run_round()
    assert board.where(task) == "Test"
    withdraw_approval(task.pk)
    board.work(task)
    Reviewer(board).begin().end("approve")
    run_round()
    assert ("fore" in repository.read("app.py"), status_of(task).cause) == (False, "changes")


def test_a_follow_up_is_pushed_only_once_the_reviewer_approves(board, repository, critic, api):
    with FakeGitHub() as forge:
        forge.token = forge.TOKEN
        ship = PullRequestBoard(board, repository, forge, api(board.user))
        apply_template(board.workspace.pk, board.agent, "make test", pull_request=True, reviewer=critic)
        ship.begin()
        Reviewer(board).begin().end("approve")
        first = ship.poll().head
        forge.set_status(first, "lint", "failure", "Line too long")
        ship.poll().poll().work("echo ours > mine.txt")
        Reviewer(board).begin().end()
        assert (ship.poll().poll().forge.pulls[1].head, ship.status) == (first, "needs_you: Other gave no verdict.")
        ship.post("reviews")
        Reviewer(board).begin().end("approve")
        assert ship.poll().poll().forge.pulls[1].head == ship.head != first


def test_an_edit_during_a_persons_review_is_tested_again(board, task, critic):
    Reviewer(board).begin().end("approve")
    ask_for_review(task.pk, board.user, critic)
    reviewer = Reviewer(board).begin()
    board.checkout(task).write({"app.py": "a person's edit\n"})
    reviewer.end("approve")
    DiffStatus.objects.exclude(edited_at=None).update(edited_at=timezone.now() - QUIET)
    run_round()
    assert board.where(task) == "Test"


def test_a_persons_review_waits_for_the_author_and_fills_only_their_draft(board, critic, api, member, stranger):
    author, client = board.session(), api(board.user)
    route = f"/api/tasks/{author.identity.task_id}"
    assert client.post(f"{route}/reviews", {"agent_id": critic.pk}).data["code"] == "no_worktree"
    author.add("Count on"), author.add("And on"), board.checkout(author)
    asked = [client.post(f"{route}/reviews", {"agent_id": critic.pk, "prompt": "Spelling"}) for _press in range(2)]
    assert [(each.status_code, each.data["asked_by"]) for each in asked] == [(201, "admin")] * 2
    refused = [{"agent_id": board.agent.pk}, {"agent_id": SHELL}, {"prompt": "Whose?"}, {}]
    assert [client.post(f"{route}/reviews", body, format="json").status_code for body in refused] == [
        409,
        400,
        400,
        400,
    ]
    assert client.post(f"{route}/reviews", {"agent_id": critic.pk, "prompt": "Speed"}).status_code == 409
    assert api(stranger).get(f"{route}/reviews").status_code == 404
    board.work(author, "echo 'fore = 4' >> app.py")
    board.work(author)

    reviewer = Reviewer(board).begin()
    assert ("And on" in reviewer.told, "No test has run" in reviewer.told) == (True, True)
    assert client.post(f"{route}/reviews", {"agent_id": critic.pk, "prompt": "Spelling"}).status_code == 201
    reviewer.refuse()
    assert (Review.objects.count(), reviewer.sent()) == (1, ["Review the changes of this task.\n\nSpelling"])
    assert (author.run_dry(), board.where(author)) == (["Count on", "And on"], "Backlog")
    [draft] = client.get(f"{route}/review").data["comments"]
    assert (draft["path"], draft["line"], draft["code"]) == ("app.py", 4, "fore = 4")
    assert api(member).get(f"{route}/review").data["comments"] == []

    assert client.delete(f"{route}/review/{draft['id']}").status_code == 204
    reviewer.add("Are you sure?")
    assert reviewer.begin().told == ""
    with pytest.raises(Conflict):
        reviewer.call("submit_review", verdict="approve")
    reviewer.end()
    assert client.get(f"{route}/review").data["comments"] == []


def test_its_tools_only_judge_and_say_what_is_wrong_with_a_call(board, task, monkeypatch):
    monkeypatch.setattr(reviewer_prompt, "FILE_CHARACTERS", 10)
    board.checkout(task).write({"notes.txt": "other\n"})
    reviewer = Reviewer(board).begin()
    assert "read_diff tool:\n\n```\napp.py (modified)" in reviewer.told
    assert reviewer.call("read_diff", path="notes.txt") == {"diff": "1 -notes\n1 +other", "offset": None}
    assert reviewer.call("add_review_comment", path="notes.txt", line=1, removed=True, text="Keep")["code"] == "notes"
    Review.objects.get().comments.all().delete()
    for tool, arguments, words in [
        ("add_review_comment", {"path": "../app.py", "line": 1, "text": "?"}, "It has changed: app.py, notes.txt"),
        ("add_review_comment", {"path": "app.py", "line": 5, "text": "?"}, "has no line 5"),
        ("submit_review", {"verdict": "request_changes"}, "Say what has to change"),
    ]:
        with pytest.raises(Invalid, match=words):
            reviewer.call(tool, **arguments)
    assert not tools_of(reviewer.identity).keys() & {"move_task", "send_prompt", "create_task"}
    assert "submit_review" not in tools_of(board.current(task).identity)


@pytest.mark.parametrize("sandbox", [True, False])
def test_it_reads_the_files_and_their_history_and_changes_neither(board, repository, critic, sandbox):
    update_workspace(board.workspace, sandbox=sandbox)
    author = board.session()
    checkout = board.checkout(author)
    checkout.write({"app.py": "mine\n", "new.py": "new\n", ".env": "KEY=1\n"})
    ask_for_review(author.identity.task_id, board.user, critic)
    reviewer, refs = Reviewer(board).begin(), repository.git("for-each-ref", "refs/heads")
    folder = prepare_reviewer_folder(reviewer.identity, prepare_folder(author.identity.task_id))

    def run(script):
        return run_with(folder.executor, folder.path, ["bash", "-c", f"{script}; true"])

    assert run("cat .env; git status --short; git rev-list --count HEAD") == "KEY=1\n M app.py\n?? new.py\n1"
    run("echo x > app.py; echo x > .env; rm new.py; touch junk; git -c user.name=A -c user.email=a@b commit -am X")
    run("git branch side")
    delete_unused_copies()
    assert (folder.path / "junk").exists() == (not sandbox)
    reviewer.end("approve")
    delete_unused_copies()
    assert [checkout.read(name) for name in ("app.py", "new.py", ".env")] == ["mine\n", "new\n", "KEY=1\n"]
    assert (opinion_of(author.identity.task_id).standing, folder.path.exists()) == ("approved", sandbox)
    assert repository.git("for-each-ref", "refs/heads") == refs
    subprocess.run(["git", "-C", checkout.folder, "diff", "--quiet", "--cached"], check=True)


@pytest.mark.parametrize("sandbox", [True, False])
def test_one_review_covers_several_repositories(board, sandbox):
    for name in ("api", "web"):
        Checkout.create(f"{board.workspace.path}/{name}", {"app.py": "old\n"})
    update_workspace(board.workspace, sandbox=sandbox)
    author = board.session()
    task_id, checkout = author.identity.task_id, board.checkout(author)
    checkout.write({"api/app.py": "new\n", "web/app.py": "newer\n"})
    ask_for_review(task_id, board.user, board.agent)
    reviewer = Reviewer(board).begin()
    assert "api/app.py (modified)\n1 -old\n1 +new" in reviewer.told
    assert reviewer.call("add_review_comment", path="web/app.py", line=1, text="Why?")["code"] == "newer"
    folder = prepare_reviewer_folder(reviewer.identity, prepare_folder(task_id))
    script = "git -C web status --short; echo x | tee api/app.py web/app.py junk >/dev/null; true"
    assert run_with(folder.executor, folder.path, ["bash", "-c", script]) == "M app.py"
    reviewer.end("approve")
    assert (opinion_of(task_id).standing, (checkout.folder / "junk").exists()) == ("approved", False)


def test_the_template_puts_the_reviewer_after_the_test_and_takes_it_out_again(board, critic):
    def links():
        return [(step.name, str(step.on_done)) for step in board.workspace.steps.all() if step.on_done]

    for _repeat in range(2):
        apply_template(board.workspace.pk, board.agent, "make test", merge=True, reviewer=critic)
    assert links() == [("Implement", "Test"), ("Test", "Agent review"), ("Agent review", "Done")]
    shown = TemplateForm(workspace=board.workspace).initial
    assert (shown["reviewer"], shown["merge"]) == (critic.pk, True)
    board.use_template()
    assert ("Test", "Review") in links()
    for agent, fields in [(None, {}), (AgentProfile.objects.get(pk=SHELL), {}), (critic, {"merges_on_entry": True})]:
        with pytest.raises(Invalid):
            board.set_step("Agent review", agent, **fields)


def test_only_a_request_for_its_own_tools_is_recognised():
    own = [
        "mcp__kandev__submit_review",
        "kandev_read_diff",
        "mcp_kandev_read_diff__mcp_kandev_read_diff_17_0",
        "kandev-get_task",
    ]
    own += ['mcp__kandev__add_review_comment {"path": "a"}', "kandev: submit review"]
    assert all(is_reviewers_tool("other", title) for title in own)
    others = ["mcp__kandev__send_prompt", "mcp__other__submit_review", "submit_review", "kandev_submit_review; rm -r ."]
    assert not any(is_reviewers_tool("other", title) for title in others)
    assert not any(is_reviewers_tool(kind, own[0]) for kind in ("execute", "edit"))
