"""Reading a task's pull request from the forge, until it is merged and the local base has its work."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Literal

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from kandev.core.errors import Conflict
from kandev.core.events import Event, emit
from kandev.core.stored_text import to_columns
from kandev.core.wakeups import announce
from kandev_forges import sentences
from kandev_forges.addresses import fork_of
from kandev_forges.clients import talking_to
from kandev_forges.clients.answer_fields import cut_short, web_address
from kandev_forges.clients.interface import Client, Pull
from kandev_forges.connections import forge_of
from kandev_forges.feedback import Reading, save_feedback
from kandev_forges.links import write_links
from kandev_forges.models import Feedback, Forge, PullRequest
from kandev_forges.pushes import pull_base
from kandev_forges.replies import replied_to
from kandev_forges.standing import Standing, update_standing
from kandev_forges.trust import is_trusted
from kandev_git.commands import Git
from kandev_queue.events import MERGE_LOOP_TOPIC, SWEEP_TOPIC
from kandev_queue.models import Turn
from kandev_sessions.locks import locked
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.models import Wait
from kandev_workflow.sources import SourceTaken
from kandev_worktrees.changes import changes_of
from kandev_worktrees.diff_status import diff_status_of, refresh_diff_status
from kandev_worktrees.lookups import worktrees_of
from kandev_worktrees.merges import create_merge
from kandev_worktrees.models import Worktree
from kandev_worktrees.remotes import push_remote, required_remote

State = PullRequest.State

# Longer than the call that opens one can last.
CLAIM_LASTS = timedelta(seconds=45)
# How long a forge may go on showing the commit before a push.
PUSH_SHOWS_IN = timedelta(minutes=5)
MOST_NOTES, LONGEST_NOTE = 100, 4000
# How many commits may have been pushed after the merge.
MOST_LATE = 20
COMMIT = re.compile(r"[0-9a-f]{40,64}")


def adopt(task: Task, pull: Pull, prefix: str = "", address: str = "") -> PullRequest:
    """Make this a repository's pull request, and forget all of its last one. The task must be locked, or new."""
    _refuse_taken(task, pull.number, address)
    own = PullRequest.objects.filter(task=task, prefix=prefix)
    own.exclude(number=None).exclude(number=pull.number, address=address).delete()
    fields = _fields(pull) | {"address": address, "problem": ""}
    row, _new = PullRequest.objects.update_or_create(task=task, prefix=prefix, defaults=fields)
    # A continued task starts from there, perhaps before the request is first read.
    if not row.head and COMMIT.fullmatch(pull.head):
        row.write(former_heads=[pull.head])
    announce(workspace_topic(task.workspace_id))
    return row


def refuse_second_follower(task: Task) -> None:
    """Refuse to bring back a task whose pull request another has taken. The workspace must be locked."""
    for row in PullRequest.objects.followed().filter(task=task):
        _refuse_taken(task, row.number, row.address)


def _refuse_taken(task: Task, number: int | None, address: str) -> None:
    others = PullRequest.objects.followed().filter(task__workspace=task.workspace_id, task__archived_at=None)
    if number and (other := others.filter(number=number, address=address).exclude(task=task).first()):
        raise SourceTaken(other.task, other.url)


def _fields(pull: Pull) -> dict[str, Any]:
    return {"number": pull.number, "url": web_address(pull.url), "state": pull.state}


def fork_for(forge: Forge, worktree: Worktree) -> str:
    """Return the path of the fork that the task's branch is pushed to, or nothing if it goes to the repository."""
    remote = push_remote(worktree)
    return fork_of(forge, remote.git.run("remote", "get-url", "--push", "--", remote.name))


def find_pull(client: Client, branch: str, fork: str, row: PullRequest | None) -> Pull | None:
    """Find the branch's open request, or the one that an unconfirmed row has opened."""
    marker = row.marker if row and row.number is None else None
    for pull in client.candidates(branch, fork):
        # Anybody's fork can have a branch of this name.
        is_own = (pull.branch, pull.fork.casefold()) == (branch, fork.casefold())
        if (pull.state == State.OPEN and is_own) or (pull.state != State.OPEN and marker and marker in pull.body):
            return pull
    return None


def sync_now(row: PullRequest) -> None:
    """Read it for a person, and have the loop act on that at once."""
    if try_sync_pull_request(row, pressed=True):
        with transaction.atomic():
            PullRequest.objects.filter(pk=row.pk).update(checked_at=row.claimed_at - timedelta(days=1))
            announce(MERGE_LOOP_TOPIC)


def try_sync_pull_request(row: PullRequest, *, pressed: bool = False) -> bool:
    """Read it from the forge, and return whether that worked. A failure is saved on the row, for the pages to show."""
    with suppress(Conflict):
        sync_pull_request(row, pressed=pressed)
        return True
    return False


def sync_pull_request(row: PullRequest, *, pressed: bool) -> None:
    try:
        _read_and_save(row, pressed)
    except Conflict as error:
        save_problem(row, "problem", str(error))
        raise


def save_problem(row: PullRequest, field: Literal["problem", "loop_problem"], text: str) -> None:
    english, parts = to_columns(text)
    with locked(tasks=[row.task_id]):
        # A person may have opened the next one meanwhile.
        same = PullRequest.objects.filter(pk=row.pk, token=row.token)
        if same.exclude(**{field: english}).update(**{field: english, f"{field}_parts": parts}):
            announce(workspace_topic(row.task.workspace_id))
        update_standing(row.task_id)


def _read_and_save(row: PullRequest, pressed: bool) -> None:
    forge = forge_of(row.task.workspace_id).at(row.address)
    worktree = worktrees_of(row.task_id).filter(prefix=row.prefix).first()
    worktree = worktree if worktree and worktree.was_created else None
    reading = Reading(timezone.now(), row.head)
    with talking_to(forge, pressed=pressed) as client:
        if row.number:
            pull: Pull | None = client.read(row.number)
        else:
            pull = find_pull(client, worktree.remote_branch, fork_for(forge, worktree), row) if worktree else None
        if pull is None:
            if row.claimed_at < timezone.now() - 10 * CLAIM_LASTS:
                PullRequest.objects.filter(pk=row.pk, token=row.token, number=None).delete()
            return
        if pull.state == State.OPEN:
            reading = _read_open(forge, client, row, pull, reading)
            if COMMIT.fullmatch(pull.head) and not (worktree and _is_behind_push(row, worktree, pull)):
                conflicts = _fetch_conflicts(row, worktree, pull) if worktree and pull.has_conflict else []
                reading = replace(reading, head=pull.head, checks=client.checks(pull), conflicts=conflicts)
    compared = _compare_files(row, worktree, reading.head) if worktree and pull.state == State.OPEN else {}
    is_landing = pull.state == State.MERGED and not row.has_landed
    # Until it has landed, its problem stays.
    _save(row, pull, reading, compared if is_landing else compared | {"problem": ""})
    if is_landing:
        _record_merge(row, worktree, pull)
    elif pull.state == State.OPEN:
        with talking_to(forge, pressed=pressed) as client:
            write_links(client, row, pull)


def _read_open(forge: Forge, client: Client, row: PullRequest, pull: Pull, reading: Reading) -> Reading:
    comments = client.comments(pull.number)
    handled = set(row.feedback.exclude(stage__in=Feedback.UNSENT).values_list("key", flat=True))
    answered = set(row.feedback.filter(stage=Feedback.Stage.REPLIED).values_list("key", flat=True))
    # The forge is asked only about those whose word can still decide something.
    authors = set()
    for comment in comments:
        if marker := replied_to(comment):
            matters = marker.key not in answered
        else:
            matters = comment.id not in handled and bool(comment.text or comment.verdict == "changes_requested")
        authors |= {comment.author} if matters else set()
    trusted = {author for author in sorted(authors) if is_trusted(forge, client, author)}
    return replace(reading, comments=comments, trusted=trusted)


def _is_behind_push(row: PullRequest, worktree: Worktree, pull: Pull) -> bool:
    is_recent = row.head == row.pushed_commit and row.head_at > timezone.now() - PUSH_SHOWS_IN
    return is_recent and pull.head != row.head and push_remote(worktree).git.has(row.head, pull.head)


def _fetch_conflicts(row: PullRequest, worktree: Worktree, pull: Pull) -> list[str]:
    """Name the base if git agrees that the request conflicts with it. A forge also says so while it has yet to look."""
    remote = required_remote(worktree)
    named = [f"{remote.name}/{worktree.base_branch}"]
    if row.has_conflict and row.head == pull.head:
        return named
    base = remote.fetch(worktree.base_branch)
    if not remote.git.commit(pull.head):
        push_remote(worktree).fetch(worktree.remote_branch)
    is_known = base and remote.git.commit(pull.head)
    return named if is_known and _merged_tree(remote.git, base, pull.head) is None else []


def _merged_tree(git: Git, one: str, other: str) -> str | None:
    """Return the tree of their merge, or None if they conflict."""
    done = git.attempt("merge-tree", "--write-tree", one, other)
    return None if done.returncode == 1 else done.stdout.decode(errors="replace").strip()


def _compare_files(row: PullRequest, worktree: Worktree, head: str) -> dict[str, Any]:
    """Find whether `head` has the task's files, if either has changed. Somebody may have pushed them by hand."""
    diff = diff_status_of(row.task)
    is_known = diff.state and diff.state == row.compared_state and (head == row.head or row.has_files)
    if is_known or not head or Turn.objects.open_for(row.task_id).exists():
        return {}
    # Changes reports a folder that git cannot read.
    with suppress(Conflict), changes_of(row.task) as changes:
        refresh_diff_status(diff, changes)
        files, remote = changes.part_of(worktree).snapshot, push_remote(worktree)
        assert files
        # Others may have pushed on top of it, and that may not have been fetched.
        tip = remote.git.commit(head) or remote.git.commit(remote.tracking(worktree.remote_branch))
        pushed = [tip, *[files.head] * remote.git.has(tip, files.head)] if tip else []
        trees = [remote.git.tree_of(commit) for commit in pushed]
        # Work in a repository that has no request yet is not pushed either.
        covered = {each.prefix for each in PullRequest.objects.unfinished().filter(task=row.task_id)} | {row.prefix}
        is_covered = all(part.prefix in covered for part in changes.parts if part.every_file)
        return {"compared_state": changes.state, "has_files": is_covered and files.write_whole_tree() in trees}
    return {}


def _note(key: str, name: str, result: str, text: str, place: str) -> dict[str, str]:
    return {"id": key, "name": name, "result": result, "text": cut_short(text, LONGEST_NOTE), "place": place}


def _save(seen: PullRequest, pull: Pull, reading: Reading, more: dict[str, Any]) -> None:
    fields = _fields(pull) | more
    if pull.state == State.OPEN:
        shown = [c for c in reading.comments if (c.text or c.verdict) and not (c.is_resolved or replied_to(c))]
        fields |= {
            "checks": [_note(c.id, c.name, c.result, c.text, c.url) for c in reading.checks[:MOST_NOTES]],
            "reviews": [_note(c.id, c.author, c.verdict, c.text, c.place) for c in shown[-MOST_NOTES:]],
            "has_conflict": bool(reading.conflicts),
        }
    with locked(tasks=[seen.task_id]):
        # While the forge answered, a person may have pushed, or opened the next one.
        same = {"token": seen.token, "pushed_commit": seen.pushed_commit, "has_landed": seen.has_landed}
        if (row := PullRequest.objects.filter(pk=seen.pk, **same).first()) is None:
            return
        if reading.head != row.head:
            fields |= row.with_head(reading.head)
        changed = {name: value for name, value in fields.items() if getattr(row, name) != value}
        if changed:
            row.write(**changed)
        if (pull.state == State.OPEN and save_feedback(row, reading)) or changed:
            announce(workspace_topic(row.task.workspace_id))
        if pull.state != State.MERGED:
            update_standing(row.task_id)


def _record_merge(row: PullRequest, worktree: Worktree | None, pull: Pull) -> None:
    """Pull the base, and record the merge only once that has the work, since other tasks start from there."""
    try:
        commits = _pull_merge(worktree, pull) if worktree else {}
    except Conflict:
        if worktree and _end_early(row, worktree, pull):
            return
        raise
    with locked(tasks=[row.task_id]):
        unlanded = PullRequest.objects.filter(pk=row.pk, token=row.token, has_landed=False)
        is_news = unlanded.filter(ended_early=False).exists() and _mark_latest_merge(row)
        if unlanded.update(has_landed=True, problem=""):
            if worktree:
                create_merge(worktree, task=row.task, merged_at=timezone.now(), **commits)
            if is_news:
                emit(Event.MERGED, row.task)
            update_standing(row.task_id)
            announce(SWEEP_TOPIC, MERGE_LOOP_TOPIC, workspace_topic(row.task.workspace_id))


def _mark_latest_merge(row: PullRequest) -> bool:
    """Have this request end the locked task once no other is awaited, and return whether that is so already."""
    # The others may yet be closed, and no later merge would come.
    PullRequest.objects.filter(task=row.task_id).update(done_due=Q(pk=row.pk))
    return all(each.pk == row.pk for each in Standing.of(row.task).awaited)


def _end_early(row: PullRequest, worktree: Worktree, pull: Pull) -> bool:
    """End a task whose merge the local base cannot take yet, unless it has more work or another task waits for it."""
    if Wait.objects.filter(other=row.task_id, is_met=False, task__archived_at=None).exists():
        return False
    state = diff_status_of(row.task).state
    if not row.ended_early or row.lacks(state):
        remote = required_remote(worktree)
        if not (COMMIT.fullmatch(pull.commit) and remote.git.has(remote.tracking(worktree.base_branch), pull.commit)):
            return False
        with changes_of(row.task) as changes:
            refresh_diff_status(diff_status_of(row.task), changes)
            files, state = changes.part_of(worktree).snapshot, changes.state
            work = _merged_head(remote.git, worktree, pull)
            assert files
            merged = [work, *[files.head] * remote.git.has(work, files.head)]
            if files.write_whole_tree() not in [remote.git.tree_of(commit) for commit in merged]:
                return False
    with locked(tasks=[row.task_id]):
        unlanded = PullRequest.objects.filter(pk=row.pk, token=row.token, has_landed=False)
        unlanded.update(compared_state=state, has_files=True)
        if unlanded.filter(ended_early=False).update(ended_early=True) and _mark_latest_merge(row):
            emit(Event.MERGED, row.task)
        save_problem(row, "problem", "")
    return True


def _pull_merge(worktree: Worktree, pull: Pull) -> dict[str, str]:
    """Bring the merge into the local base, and return the commits that describe it."""
    remote = required_remote(worktree)
    pull_base(worktree, remote)
    git, base = remote.git, remote.git.tip(worktree.base_branch)
    if not (COMMIT.fullmatch(pull.commit) and base and git.has(base, pull.commit)):
        raise Conflict(sentences.PULL_TO_FINISH % worktree.base_branch)
    work = _merged_head(git, worktree, pull)
    is_tip = work == pull.commit
    before = (git.run("merge-base", worktree.start_commit, work) if is_tip else git.commit(f"{pull.commit}^")) or base
    return {"base_commit": before, "head": work, "work": work, "commit": pull.commit}


def _merged_head(git: Git, worktree: Worktree, pull: Pull) -> str:
    """Find the last commit that the merge has. Gitea names the branch's tip, though it was pushed after the merge."""
    # Others may have pushed commits that never came here.
    pushed = git.commit(push_remote(worktree).tracking(worktree.remote_branch)) or worktree.start_commit
    tip = pull.head if COMMIT.fullmatch(pull.head) and git.commit(pull.head) else pushed
    tree = git.tree_of(pull.commit)
    own = git.run("rev-list", "--first-parent", f"--max-count={MOST_LATE}", tip, f"^{pull.commit}", "--").split()
    if not own:
        return tip
    squashed = next((commit for commit in own if _merged_tree(git, pull.commit, commit) == tree), None)
    is_merge_commit = git.commit(f"{pull.commit}^2")
    return squashed or (git.run("merge-base", tip, pull.commit) if is_merge_commit else tip)
