"""The commit that a task's branch starts from: its base as the remote has it now, or a pull request's branch."""

from kandev.core.errors import Conflict
from kandev_execution.executors import DIRECT
from kandev_git.commands import Git, GitFailed
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.remotes import push_remote, remote_of, upstream_of

# With the time that ending git takes, a remote that is away costs no more than five.
BASE_SECONDS = 4.5


def fetch_start(worktree: Worktree) -> list[str]:
    """Fetch what a new branch is cut from, and return a notice if that fails. No branch or file of the user's moves."""
    git, task = Git(worktree.repository_path, DIRECT), worktree.task
    if task is None or git.tip(worktree.branch):
        return []
    if task.continued_branch and not push_remote(worktree).fetch(task.continued_branch):
        raise Conflict(sentences.CONTINUED_BRANCH_GONE % task.continued_branch)
    base = task.base_branch or worktree.base_branch or git.branch()
    if not base or (remote := remote_of(worktree, base)) is None:
        return []
    try:
        remote.fetch(base, BASE_SECONDS)
    except GitFailed as error:
        return [sentences.BASE_NOT_FETCHED % {"base": base, "cause": error}]
    return []


def earlier_cut(git: Git, worktree: Worktree) -> Worktree | None:
    """Find another attempt's worktree, whose base and first commit a new one shares. The repository must be locked."""
    task = worktree.task
    if worktree.start_commit or not (task and task.attempt_group_id):
        return None
    rivals = Worktree.objects.filter(task__attempt_group=task.attempt_group_id, repository=worktree.repository_id or 0)
    for other in rivals.exclude(start_commit="").order_by("pk"):
        if other.task and other.task.base_branch == task.base_branch and git.commit(other.start_commit):
            return other
    return None


def start_of(git: Git, worktree: Worktree) -> tuple[str, str]:
    """Return the base's commit that the task starts from, and its branch's first commit."""
    local = git.tip(worktree.base_branch) or git.commit("HEAD")
    # A base with commits of its own, such as other tasks' merged work, stays as it is.
    start = next((theirs for theirs in upstream_of(worktree) if git.has(theirs, local)), local)
    if not (worktree.task and worktree.task.continued_branch):
        return start, start
    head = git.commit(push_remote(worktree).tracking(worktree.remote_branch))
    return git.run("merge-base", head, local, *upstream_of(worktree), ok=(0, 1)) or start, head
