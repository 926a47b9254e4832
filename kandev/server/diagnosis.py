"""The checks of `kandev doctor`. Each reuses the one that the pages make, and so gives the same cure."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings
from django.template.defaultfilters import filesizeformat

from kandev.core.errors import Refusal
from kandev_execution.bubblewrap import sandbox_problem
from kandev_execution.disk_floor import DiskFloor
from kandev_forges.connections import try_token
from kandev_forges.models import Forge
from kandev_runner.assignments import launch_of
from kandev_runner.probe import trial_sandbox, try_agent
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import AgentProfile, Workspace

OLDEST_GIT = (2, 38)


@dataclass(frozen=True)
class Finding:
    subject: str
    # What is wrong, and its cure. Empty if nothing is.
    problem: str = ""
    note: str = ""


def diagnose() -> Iterator[Finding]:
    yield _git()
    yield _sandbox()
    yield _disk(settings.HOME)
    if settings.WORKTREES.exists() and settings.WORKTREES.stat().st_dev != settings.HOME.stat().st_dev:
        yield _disk(settings.WORKTREES)
    yield from map(_workspace, Workspace.objects.order_by("name"))
    agents = AgentProfile.objects.exclude(pk=SHELL).order_by("name")
    yield from map(_agent, agents) if agents else [Finding("Agents", note="None yet. Add one in Settings.")]
    yield from map(_forge, Forge.objects.select_related("workspace").order_by("workspace__name"))


def _git() -> Finding:
    cure = "Install git {}.{} or later.".format(*OLDEST_GIT)
    if not shutil.which("git"):
        return Finding("Git", f"It is not on the PATH. {cure}")
    version = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.strip()
    is_old = tuple(map(int, re.findall(r"\d+", version))) < OLDEST_GIT
    return Finding("Git", f"Merges need a newer one. {cure}" if is_old else "", version)


def _sandbox() -> Finding:
    problem = sandbox_problem()
    if Workspace.objects.exists() and not Workspace.objects.filter(sandbox=True).exists():
        return Finding("Sandbox", note=f"No workspace uses it. {problem}".strip())
    return Finding("Sandbox", problem)


def _disk(folder: Path) -> Finding:
    disk = DiskFloor(folder)
    cure = f"A task that writes is ended below {filesizeformat(disk.floor)}. Free some space, or delete old tasks."
    return Finding(f"Disk of {folder}", cure if disk.free < disk.floor else "", f"{filesizeformat(disk.free)} free")


def _workspace(workspace: Workspace) -> Finding:
    problem = f"{workspace.path} is not a folder. Put it back, or change the workspace's folder in Settings."
    return Finding(f"Workspace {workspace.name}", "" if Path(workspace.path).is_dir() else problem)


def _agent(profile: AgentProfile) -> Finding:
    try:
        result = try_agent(launch_of(profile), trial_sandbox(profile), profile.pk)
    except Refusal as refusal:
        return Finding(f"Agent {profile.name}", str(refusal.message))
    inside = result.get("sandbox", {"ok": True, "missing": []})
    if not (result["ok"] and inside["ok"]):
        return Finding(f"Agent {profile.name}", str(result["error"] or result["warning"]))
    lacks = "The sandbox lacks some of its set-up. Press Test in Settings to share it." if inside["missing"] else ""
    return Finding(f"Agent {profile.name}", note=f"{result.get('warning', '')} {lacks}".strip())


def _forge(forge: Forge) -> Finding:
    subject = f"Forge of {forge.workspace.name}"
    try:
        try_token(forge)
    except Refusal as refusal:
        return Finding(subject, f"{refusal.message} The forge's settings are under the board's Edit steps.")
    return Finding(subject, note=forge.url)
