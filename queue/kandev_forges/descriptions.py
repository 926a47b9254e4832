"""What a pull request says about itself, and the agent's own words for that and for replies."""

import re
from datetime import datetime

from django.db.models import Exists, OuterRef, QuerySet
from django.utils.text import Truncator

from kandev.core.text import storable
from kandev_forges.addresses import item_at, site_and_path
from kandev_forges.forge_text import quoted
from kandev_forges.models import Forge
from kandev_forges.secret_masking import without_secrets
from kandev_queue.models import Turn
from kandev_sessions.models import Message, Session
from kandev_tasks.models import Task
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.models import DiffStatus, Worktree
from kandev_worktrees.remotes import required_remote

LONGEST_WORDS = 3000
LATER_TURNS = 2
LONGEST_TEMPLATE = 8000
FOLDERS = (".github/", ".gitea/", ".forgejo/", ".gitlab/merge_request_templates/", "docs/", "")
TEMPLATE = re.compile(r"(?:.*/)?pull_request_template(?:\.md|\.txt)?|\.gitlab/.*/default\.md", re.IGNORECASE)
FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---\r?\n", re.DOTALL)
RESULTS = {
    DiffStatus.Verdict.PASSED: "passed on these files",
    DiffStatus.Verdict.FAILED: "failed on these files",
    DiffStatus.Verdict.CHANGED: "not run since the last change",
    DiffStatus.Verdict.UNTESTED: "not run",
    DiffStatus.Verdict.UNREAD: "not known for these files",
}


def describe(forge: Forge, task: Task, worktree: Worktree, *, with_template: bool = True) -> str:
    """Write the description: the agent's summary, the test's result, the issue, and the repository's template."""
    summary = "\n>\n".join(map(as_quotation, _summaries(task, worktree)))
    source = item_at(forge, task.source)
    # With a source, the description is a prompt around the text.
    own_words = "" if task.source else task.description.strip()
    # In another repository, the number alone would be that one's issue.
    home = site_and_path(forge)[1] if worktree.prefix else ""
    parts = [
        f"**The agent's summary**\n\n{summary}" if summary else as_quotation(own_words or task.title),
        f"**Tests:** {RESULTS[diff_status_of(task).verdict]}.",
        f"Closes {home}#{source.number}" if source and not source.is_pull else "",
        _template(worktree) if with_template else "",
    ]
    return "\n\n".join(filter(None, parts))


def as_quotation(words: str) -> str:
    # Masked before it is cut, or a part of a secret would be left.
    return quoted(Truncator(without_secrets(words)).chars(LONGEST_WORDS))


def answers_of(task: Task, since: datetime) -> QuerySet[Message]:
    """List what the task's agents have said since then, oldest first."""
    sessions = Session.objects.filter(task=task).authoring_agents()
    return Message.objects.filter(session__in=sessions, kind=Message.Kind.ANSWER, created_at__gte=since)


def last_words(task: Task, since: datetime) -> dict[tuple[str, int | None], str]:
    """Map each completed turn since then, as its session and generation, to its last answer."""
    turns = Turn.objects.filter(session=OuterRef("session"), generation=OuterRef("turn_generation"))
    answers = answers_of(task, since).filter(Exists(turns.filter(outcome=Turn.Outcome.COMPLETED)))
    return {(each.session_id, each.turn_generation): each.text for each in answers.iterator() if each.text.strip()}


def _summaries(task: Task, worktree: Worktree) -> list[str]:
    """Choose the turns that changed files, since a chat with the agent is nothing to publish."""
    merge = worktree.finished_merges().last()
    words = last_words(task, merge.started_at if merge else task.created_at)
    idle = set(task.checkpoints.filter(file_count=0).exclude(after="").values_list("session", "turn_generation"))
    said = [text for turn, text in words.items() if turn not in idle] or [*words.values()][-1:]
    return said[:1] + said[1:][-LATER_TURNS:]


def _template(worktree: Worktree) -> str:
    """Read it from the remote's base, as the forge does. The agent can write to the task's own copy."""
    remote = required_remote(worktree)
    base = remote.git.commit(remote.tracking(worktree.base_branch)) or remote.git.tip(worktree.base_branch)
    listed = remote.git.items("ls-tree", "-z", base, "--", *(each or "." for each in FOLDERS)) if base else []
    files = {name: entry.split()[2] for entry, name in (each.split("\t", 1) for each in listed) if entry[:3] == "100"}
    for folder in FOLDERS:
        for name, blob in files.items():
            if TEMPLATE.fullmatch(name) and name.removesuffix(name.rpartition("/")[2]) == folder:
                text = storable(remote.git.run("cat-file", "blob", blob))
                return FRONT_MATTER.sub("", text).strip()[:LONGEST_TEMPLATE]
    return ""
