"""Pushing a task's branch, and taking in what others have pushed."""

import re
from dataclasses import dataclass

from kandev.core.accounts import User
from kandev.core.errors import Conflict
from kandev.core.stored_text import joined
from kandev.core.wakeups import announce
from kandev_forges import sentences
from kandev_forges.forge_text import inert
from kandev_forges.models import Feedback, PullRequest
from kandev_forges.outgoing_commits import (
    Outgoing,
    Published,
    build_outgoing,
    messages_of,
    no_remote_base,
    refuse_secrets,
)
from kandev_forges.secret_masking import without_secrets
from kandev_forges.standing import update_standing
from kandev_git.checkpoints.restore_plan import Plan
from kandev_git.checkpoints.store import Part, Saved
from kandev_git.commands import GitFailed
from kandev_git.rollback import changes_between
from kandev_git.submodule_checkout import without_password
from kandev_queue.models import Turn
from kandev_queue.prompts import Sender
from kandev_sessions.locks import locked
from kandev_tasks.attempt_landings import require_may_land
from kandev_tasks.models import Task
from kandev_tasks.workspaces import workspace_topic
from kandev_workflow.attempts.kept_attempt import claimed_push
from kandev_workflow.line_comments import ask_to_resolve
from kandev_workflow.risky_files import refuse_risky_files
from kandev_worktrees.changes import changes_of
from kandev_worktrees.checkpoints.base_update import update_from_base
from kandev_worktrees.checkpoints.restore import claim_files
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.hooks import Hooks
from kandev_worktrees.lookups import worktrees_on_disk
from kandev_worktrees.merge_checks import naming_repository, obstacle
from kandev_worktrees.merges import CannotMerge, ChangesMoved, Committed, MergeConflict, commit_work, fast_forward_base
from kandev_worktrees.models import Checkpoint, Worktree
from kandev_worktrees.remotes import Remote, push_remote, remote_of, upstream_of
from kandev_worktrees.sandboxes.exchange import inside_of, try_exchange
from kandev_worktrees.sentences import AGENT_WORKING
from kandev_worktrees.task_files import Snapshots, files_of
from kandev_worktrees.unmerged_work import MOST_NAMED

# Git's own line for a branch that it or the remote has refused, in any language. A hook's lines begin with "remote:".
REFUSED = re.compile(r"^ *! \[(remote )?rejected\]", re.MULTILINE)


class CannotPush(Conflict):
    code = "cannot_push"


class PushRejected(Conflict):
    code = "push_rejected"

    def __init__(self, remote: Remote) -> None:
        super().__init__(sentences.PUSH_REJECTED % remote.name)


@dataclass(frozen=True)
class Pushed:
    # That of its worktree.
    prefix: str
    remote: str
    branch: str
    commit: str
    # That of the task's files, which the commit has.
    state: str


@dataclass(frozen=True)
class Updated:
    updated: bool
    # If there are any, the agent has been asked to resolve them.
    conflicts: list[str]


def push_task(task: Task, by: User | None, message: str = "", state: str = "") -> list[Pushed]:
    return push_worktrees(task, worktrees_to_push(task), by, message, state)


def worktrees_to_push(task: Task, *, for_request: bool = False) -> list[Worktree]:
    """Choose those with changes or an open request. A task's only one is always chosen."""
    worktrees, pulls = worktrees_on_disk(task), list(PullRequest.objects.filter(task=task))
    if len(worktrees) > 1:
        with changes_of(task) as changes:
            wanted = {part.prefix for part in changes.parts if part.every_file}
            # Now, or the first might be pushed and the second refused.
            if reason := obstacle(part for part in changes.parts if part.every_file):
                raise CannotMerge(reason)
        worktrees = [
            each for each in worktrees if each.prefix in wanted | {pull.prefix for pull in pulls if pull.is_open}
        ]
    merged = {pull.prefix for pull in pulls if for_request and pull.ended_early and not pull.has_landed}
    if not (worktrees := [each for each in worktrees if each.prefix not in merged]):
        raise Conflict(sentences.NOTHING_NEW)
    return worktrees


def push_worktrees(
    task: Task, worktrees: list[Worktree], by: User | None, message: str, state: str, *, for_request: bool = False
) -> list[Pushed]:
    """Commit what is uncommitted, and push. It is never forced, so a repeat after a lost answer does no harm.

    With nobody `by`, only files of this state are pushed, none that looks like a secret, and no force-push is undone.
    """
    require_may_land(task)
    for worktree in worktrees:
        with naming_repository(worktree):
            push_remote(worktree)
    pushes: list[Pushed] = []
    for worktree in worktrees:
        with naming_repository(worktree):
            # The last one's commit may have given the same work another state.
            pushes.append(
                _push(task, worktree, by, message, pushes[-1].state if pushes and state else state, for_request)
            )
        record_pushes(task, pushes, is_whole=len(pushes) == len(worktrees))
    return pushes


def _push(task: Task, worktree: Worktree, by: User | None, message: str, state: str, for_request: bool) -> Pushed:
    remote, branch = push_remote(worktree), worktree.remote_branch
    if Turn.objects.open_for(task).exists():
        raise CannotPush(AGENT_WORKING)
    source = remote_of(worktree) or remote
    published = Published(source, source.fetch(worktree.base_branch), remote.fetch(branch))
    if for_request and not published.base:
        raise no_remote_base(worktree, source)
    if by is None:
        refuse_risky_files(task)
        for pull in PullRequest.objects.followed().filter(task=task, prefix=worktree.prefix):
            _refuse_dropped_commits(worktree, pull, published.branch)
    # An agent or a stranger may have written the title.
    message = message.strip() or inert(without_secrets(task.title))
    commit, committed_state = _commit_files(worktree, by, message, state, published)
    if by is None and committed_state != state:
        raise ChangesMoved
    _run_pre_push(worktree, remote, commit, published.branch)
    if task.attempt_group_id and not task.is_pushed:
        # Once it is under way, a denied login or a remote that is away looks just like a lost answer.
        _send(remote, commit, branch, "--dry-run")
    if worktree.sandboxed and remote.git.run("config", "filter.lfs.clean", ok=(0, 1)):
        # Its hook, which ran inside, cannot reach the remote.
        remote.call("lfs", "push", remote.name, commit)
    with claimed_push(task.pk) as withdraw:
        try:
            _send(remote, commit, branch)
        except (GitFailed, PushRejected) as error:
            is_refused = isinstance(error, PushRejected) or REFUSED.search(str(error))
            # With several addresses, another may have taken it.
            if is_refused and "\n" not in remote.git.run("remote", "get-url", "--push", "--all", "--", remote.name):
                withdraw()
            raise
    # A clone of one branch would not note it, and an undo has to know what was pushed.
    remote.git.run("update-ref", remote.tracking(branch), commit)
    return Pushed(worktree.prefix, remote.name, branch, commit, committed_state)


def _send(remote: Remote, commit: str, branch: str, *options: str) -> None:
    flags = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no", *options)
    try:
        remote.call("push", *flags, "--", remote.name, f"{commit}:refs/heads/{branch}")
    except GitFailed as error:
        if (found := REFUSED.search(str(error))) and not found[1]:
            raise PushRejected(remote) from None
        raise


def record_pushes(task: Task, pushes: list[Pushed], *, is_whole: bool = True) -> None:
    """Note that the task's open pull requests have these commits. Their checks and conflicts were the last ones'."""
    commits = {pushed.prefix: pushed.commit for pushed in pushes}
    with locked(tasks=[task.pk]):
        pulls = PullRequest.objects.filter(task=task, state=PullRequest.State.OPEN, prefix__in=commits)
        has_files = is_whole and len(pulls) == len(pushes)
        for pull in pulls:
            if pull.head != (commit := commits[pull.prefix]):
                pull.write(**pull.with_head(commit), checks=[], has_conflict=False)
                pull.feedback.exclude(kind=Feedback.Kind.COMMENT).update(is_open=False)
            pull.write(pushed_commit=commit, compared_state=pushes[-1].state, has_files=has_files)
            announce(workspace_topic(task.workspace_id))
        update_standing(task.pk)


def _run_pre_push(worktree: Worktree, remote: Remote, commit: str, theirs: str) -> None:
    """Run the hook on the task's files. Git would run it on those of the workspace's own folder."""
    hooks = Hooks.of(worktree)
    if not hooks.find("pre-push"):
        return
    ref = f"refs/heads/{worktree.remote_branch}"
    git, url = inside_of(worktree), remote.git.run("remote", "get-url", "--push", "--", remote.name)
    if worktree.sandboxed:
        try_exchange(worktree, every_ref=True)
        # The address may hold a password.
        git, url = git.having(GIT_LFS_SKIP_PUSH="1"), without_password(url)
    hooks.run(git, "pre-push", remote.name, url, stdin=f"{ref} {commit} {ref} {theirs or '0' * len(commit)}\n")


def _commit_files(
    worktree: Worktree, by: User | None, message: str, state: str, published: Published
) -> tuple[str, str]:
    """Put the task's branch on the commit to push, and return that with the state of its files."""
    with claim_files(worktree.task_id or "", Checkpoint.Kind.COMMIT) as job:
        [work] = commit_work(job.worktrees, by, message, state, only=[worktree])
        if published.branch and not work.git.has(work.commit, published.branch):
            raise PushRejected(push_remote(worktree))
        typed = _typed_commits(work, job.checkpoint.task, published) if by else set()
        outgoing = build_outgoing(work.git, work.worktree, work.commit, published, message, typed)
        # Before the branch moves, so that a secret which was not committed stays out of its history.
        refuse_secrets(work.git, outgoing.commit, published)
        commit, is_rebuilt = outgoing.commit, outgoing.commit != work.commit
        if commit == work.head:
            job.roll_back("", killed=False)
            return commit, work.shown
        tree = work.git.tree_of(commit)

        def plans(snapshots: Snapshots) -> dict[str, Plan]:
            files = snapshots[worktree]
            if files.state != work.state:
                raise ChangesMoved
            changes = changes_between(files.git, work.commit, tree) if is_rebuilt else []
            target = Part(tree if changes else files.tree, commit, files.branch, commit)
            return {worktree.prefix: Plan(files, changes, target, is_new_commit=True)}

        job.run(plans, may_rewind=is_rebuilt)
        now = (
            diff_status_of(job.checkpoint.task).state
            if job.after.state == Saved.loads(job.checkpoint.before).state or job.names
            else work.shown
        )
        if is_rebuilt:
            job.confirm(_rebuilt_notice(worktree, published, outgoing), "Your commits were replaced by one new commit.")
        else:
            job.confirm(str(sentences.COMMITTED_TO_PUSH), "Your work was committed.")
    return commit, now


def _typed_commits(work: Committed, task: Task, published: Published) -> set[str]:
    """List the commits whose messages a person wrote: the one that the press makes, and those since the last turn."""
    git, made = work.git, set[str]()
    if git.tree_of(work.commit) != git.tree_of(work.head):
        made.add(work.commit)
    last = task.checkpoints.filter(kind=Checkpoint.Kind.TURN).order_by("created_at").last()
    # A push since then may have replaced the commit that the turn ended on.
    pushes = task.checkpoints.filter(kind=Checkpoint.Kind.COMMIT).order_by("created_at")
    since = [last, *pushes.filter(created_at__gt=last.created_at)] if last else []
    heads = (Saved.loads(each.after).parts[work.worktree.prefix].head for each in since if each.after)
    ended_at = next(([head] for head in heads if git.has(work.commit, head)), [])
    if not ended_at and Turn.objects.filter(task=task).exists():
        return made
    messages = messages_of(git, work.commit, *published.excluded(), *(f"^{commit}" for commit in ended_at))
    # An update from the base commits under the task's title, which a stranger may have written.
    return made | {commit for commit, text in messages.items() if text.strip() != task.title}


def _rebuilt_notice(worktree: Worktree, published: Published, outgoing: Outgoing) -> str:
    why = sentences.BASE_LEFT_OUT % {"base": worktree.base_branch, "remote": published.remote.name}
    named = "\n".join(outgoing.left_out[:MOST_NAMED])
    return joined("\n\n", sentences.BRANCH_REBUILT, named and why, named)


def _refuse_dropped_commits(worktree: Worktree, pull: PullRequest, tip: str) -> None:
    """Refuse a task that still has commits which the request once had, and which its branch at `tip` has lost."""
    if not tip:
        return
    remote, heads = push_remote(worktree), filter(None, [*pull.former_heads, pull.head, pull.pushed_commit])
    kept = [f"^{commit}" for commit in (tip, *upstream_of(worktree))]
    if dropped := set(remote.git.run("rev-list", "--ignore-missing", *heads, *kept, "--").split()):
        with files_of(worktree) as files:
            own = files.git.run("rev-list", "--ignore-missing", files.head, *kept, "--").split()
        if not dropped.isdisjoint(own):
            raise Conflict(sentences.FORCE_PUSHED % f"{remote.name}/{worktree.remote_branch}")


def take_in_pushes(worktree: Worktree, pull: PullRequest) -> None:
    """Merge in what others have pushed to the task's branch. A conflict raises `MergeConflict`."""
    remote = push_remote(worktree)
    if tip := remote.fetch(worktree.remote_branch):
        try_exchange(worktree, every_ref=True)
        _refuse_dropped_commits(worktree, pull, tip)
        update_from_base(worktree, None, remote.tracking(worktree.remote_branch))


def update_task_from_base(task: Task, by: User) -> Updated:
    """Fetch, then merge in each base and whatever others have pushed to the task's branch."""
    updated = False
    for worktree in worktrees_on_disk(task):
        for source in _pull_and_list_sources(worktree):
            try:
                updated |= update_from_base(worktree, by, source) is not None
            except MergeConflict as conflict:
                named = source.removeprefix("refs/remotes/") or worktree.base_branch
                ask_to_resolve(task, Sender.person(by), named, worktree.name)
                return Updated(updated, conflict.details["files"])
    return Updated(updated, [])


def _pull_and_list_sources(worktree: Worktree) -> list[str]:
    """Fetch, and list the refs to merge in. "" is the base, which one of several repositories may lack."""
    sources = [""] if worktree.base_branch or not worktree.prefix else []
    if (remote := remote_of(worktree)) and worktree.base_branch:
        if not pull_base(worktree, remote):
            sources.append(remote.tracking(worktree.base_branch))
        if (pushed_to := push_remote(worktree)).fetch(worktree.remote_branch):
            sources.append(pushed_to.tracking(worktree.remote_branch))
        try_exchange(worktree, every_ref=True)
    return sources


def pull_base(worktree: Worktree, remote: Remote) -> bool:
    """Fast-forward the base to its remote. Return False if each has commits of its own."""
    theirs, ours = remote.fetch(worktree.base_branch), remote.git.tip(worktree.base_branch)
    if not theirs or not ours or remote.git.has(ours, theirs):
        return True
    if not remote.git.has(theirs, ours):
        return False
    fast_forward_base(worktree, theirs)
    return True
