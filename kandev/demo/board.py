"""The demo's workspaces: one task for each thing that a board can do."""

import shutil
import subprocess
import sys
from pathlib import Path

from kandev.core.accounts import User
from kandev.demo import shop
from kandev.demo.forge import OWNER, REVIEWER, SampleForge
from kandev_forges.connections import save_forge
from kandev_queue.admission import admit
from kandev_queue.policy import set_auto_merge
from kandev_queue.prompts import Prompt, Sender
from kandev_runner.profiles import save_profile
from kandev_schedules.schedules import save_schedule
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile
from kandev_workflow.attempts.new_attempts import begin_attempts
from kandev_workflow.steps import apply_template, save_step
from kandev_workflow.task_start import Choice, begin_session
from kandev_workflow.tasks import create_task
from kandev_workflow.workspaces import create_workspace


def add_board(user: User, folder: Path) -> None:
    _write_project(folder)
    workspace = create_workspace(user, name="Sample shop", path=str(folder), run_command=shop.RUN_COMMAND)
    # A limit holds every session of its profile, so that sample has a profile of its own.
    agent, limited = _add_agent("Sample agent"), _add_agent("Sample agent with a limit")
    apply_template(workspace.pk, agent, shop.TEST_COMMAND)
    implement = workspace.steps.get(agent=agent)
    by_hand = save_step(workspace.pk, name="By hand", position=1)

    def line_up(title: str, profile: AgentProfile, *prompts: str) -> None:
        session = begin_session(user, create_task(workspace, f"Sample: {title}", step=by_hand), profile)
        set_auto_merge(session.identity, enabled=False)
        for prompt in prompts:
            admit(session.identity, Prompt(Sender.person(user), prompt))

    create_task(workspace, "Sample: try an agent of your own", "Add one in Settings, Agents, and start it here.")
    line_up("a usage limit is waited out", limited, shop.PROOFREAD)
    line_up("a failure holds the queue", AgentProfile.objects.get(pk=SHELL), "ls missing", "echo This had to wait.")
    line_up("an agent asks first", agent, shop.DESCRIBE)
    line_up("undo a turn, and run the app", agent, shop.COFFEE, shop.TIDY)
    line_up("prompts run in order", agent, shop.DISCOUNT, *shop.AFTER_DISCOUNT)
    tested = create_task(workspace, "Sample: tested, fixed and ready to merge", shop.FREE_SHIPPING, implement)
    create_task(workspace, "Sample: starts after that merge", shop.ANNOUNCE, implement, waits_for=[tested.pk])
    save_schedule(
        user, workspace.pk, name="Sample: every Monday", cron="0 2 * * MON", title="Sample: update the dependencies"
    )
    if shutil.which("git"):
        choices = [Choice(agent), Choice(_add_agent("Second sample agent", "second"))]
        begin_attempts(user, workspace, "Sample: two attempts to choose from", shop.COUNT, choices, step=implement)
        _add_forge_board(user, folder.with_name("shop-on-a-forge"), agent)


def _add_forge_board(user: User, folder: Path, agent: AgentProfile) -> None:
    _write_project(folder)
    forge = SampleForge(folder.with_name("forge.git"))
    _git(folder, "clone", "--bare", ".", str(forge.repository))
    _git(folder, "remote", "add", "origin", str(forge.repository))
    workspace = create_workspace(user, name="Sample team", path=str(folder))
    save_forge(workspace.pk, "gitea", forge.address, "no-secret-at-all", trusted_users=[OWNER, REVIEWER])
    apply_template(workspace.pk, agent, shop.TEST_COMMAND, pull_request=True)
    title = "Sample: a pull request is followed up"
    create_task(workspace, title, shop.TAX, workspace.steps.get(agent=agent))


def _git(folder: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


def _write_project(folder: Path) -> None:
    folder.mkdir()
    for name, text in shop.FILES.items():
        (folder / name).write_text(text)
    if shutil.which("git"):
        settings = {"user.name": "Kandev demo", "user.email": "demo@localhost", "commit.gpgsign": "false"}
        start = [["init", "--initial-branch=main"], *(["config", *setting] for setting in settings.items())]
        for arguments in (*start, ["add", "."], ["commit", "--no-verify", "--message=Add the sample"]):
            _git(folder, *arguments)


def _add_agent(name: str, *arguments: str) -> AgentProfile:
    command = [sys.executable, "-P", "-m", "kandev.demo.agent", *arguments]
    return save_profile(AgentProfile(), name=name, command=command)
