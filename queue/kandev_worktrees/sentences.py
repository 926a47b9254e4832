"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

BACKUP_LACKS_COMMITS = sentence(
    "worktrees.backup_lacks_commits",
    "The task's work in %(file)s builds on commits that the repository lacks. Fetch them, or move that file away. "
    "%(cause)s",
)
GONE_ON_SINCE_BACKUP = sentence(
    "worktrees.gone_on_since_backup",
    "The task has gone on since the backup. Its files as they were then are on the branch %s.",
)
BACKUP_FILES_LEFT = sentence(
    "worktrees.backup_files_left",
    "The backup's ignored files and work in submodules were not put back. They are in %s.",
)
NO_WORKTREE = sentence(
    "worktrees.no_worktree",
    "This task has no worktree. In a git repository, it gets one when an agent first starts on it.",
)
WORKTREE_REMOVED = sentence(
    "worktrees.worktree_removed",
    "The task's worktree was removed. The next prompt makes it again from the task's branch.",
)
POST_CHECKOUT_FAILED = sentence(
    "worktrees.post_checkout_failed", "The worktree is checked out, but the repository's post-checkout hook failed. %s"
)
MERGE_UNFINISHED_OUTSIDE = sentence(
    "worktrees.merge_unfinished_outside",
    "A merge or rebase that was begun outside the sandbox is unfinished. Finish or abort it in %s.",
)
NOTHING_COPIED = sentence("worktrees.nothing_copied", "No files could be copied from the workspace's folder. %s")
NOTHING_TO_COPY = sentence("worktrees.nothing_to_copy", "The workspace's folder has no %s to copy.")
NOT_IGNORED = sentence(
    "worktrees.not_ignored",
    "Not copied, since git does not ignore them on the task's branch and a merge would commit them: %s",
)
LINK_HIDDEN = sentence(
    "worktrees.link_hidden",
    "%(file)s is a link to %(path)s, which the sandbox hides. Share it in the workspace's settings.",
)
NOT_COPIED = sentence("worktrees.not_copied", "%(file)s could not be copied from the workspace's folder. %(cause)s")
AGENT_WORKING = sentence("worktrees.agent_working", "An agent is working on this task. Wait for it, or stop it.")
FILES_LOCKED = sentence(
    "worktrees.files_held", "The task's files are still being merged or put back. Try again in a moment."
)
WAITS_FOR_TASKS = sentence(
    "worktrees.waits_for_tasks", "This task waits for other tasks, and gets its folder once they are finished."
)
NO_FOLDER = sentence(
    "worktrees.no_folder", "The folder %s does not exist. Create it, or change the workspace's folder in Settings."
)
NO_BRANCH = sentence("worktrees.no_branch", "The repository has no branch named %s.")
HOOK_TIMED_OUT = sentence("worktrees.hook_timed_out", "The repository's %s hook did not finish in ten minutes.")
HOOK_REFUSED = sentence("worktrees.hook_refused", "The repository's %s hook refused. Fix what it names, and try again.")
HOOK_IN_SANDBOX = sentence(
    "worktrees.hook_in_sandbox", "It ran in the sandbox, so share any program or file that it misses."
)
NO_BASE = sentence(
    "worktrees.no_base",
    "The task began while the workspace's folder was on no branch, so it has none to merge into. Commit in "
    "%(folder)s and merge %(branch)s by hand.",
)
BASE_GONE = sentence(
    "worktrees.base_gone", "The branch %(base)s is gone. Commit in %(folder)s and merge %(branch)s by hand."
)
MERGE_UNFINISHED = sentence(
    "worktrees.merge_unfinished", "A merge or rebase is unfinished in the task's worktree. Ask the agent to finish it."
)
UNBORN_BRANCH = sentence(
    "worktrees.unborn_branch", "The task's worktree is on a branch that has no commit. Ask the agent to switch back."
)
SUBMODULE_ABSENT = sentence(
    "worktrees.submodule_absent",
    "%s is a submodule that is not checked out, so files in it cannot be merged. Move them out of it.",
)
SUBMODULE_LEFT_BEHIND = sentence(
    "worktrees.submodule_left_behind",
    "%(base)s has updated or removed the submodule %(name)s, and this task would undo that. Check out the commit that "
    "%(base)s has there, or delete the folder if it has none.",
)
NESTED_REPOSITORY = sentence(
    "worktrees.nested_repository",
    "%s is a git repository with work that exists nowhere else. Commit and push it there. If it is no submodule, "
    "remove its .git to merge its files.",
)
WOULD_BE_UNENCRYPTED = sentence(
    "worktrees.would_be_unencrypted",
    "%s would be committed unencrypted. Run git-crypt unlock in the workspace's folder.",
)
CHANGES_MOVED = sentence(
    "worktrees.changes_moved", "The task's files have changed since you looked. Review them again."
)
HOOK_CHANGED_FILES = sentence(
    "worktrees.hook_changed_files",
    "The repository's pre-commit hook changed files, and they were committed. Review them.",
)
BASE_MOVED = sentence("worktrees.base_moved", "%s was changed during the merge. Try again.")
NOTHING_TO_MERGE = sentence("worktrees.nothing_to_merge", "There is nothing to merge: %s has all of this task's work.")
GIT_TOO_OLD = sentence(
    "worktrees.git_too_old", "Merging into a branch that has moved on needs git 2.38 or later on the server."
)
CONFLICTS = sentence(
    "worktrees.conflicts",
    "The task conflicts with %(base)s in %(files)s. Have its agent merge %(base)s and resolve that.",
)
BASE_UNCOMMITTED = sentence(
    "worktrees.base_uncommitted",
    "The checkout of %(base)s has uncommitted changes to %(files)s. Commit or stash them, then merge.",
)
MERGE_COMPLETED = sentence(
    "worktrees.merge_completed", "The server stopped during the merge into %s, which is now complete."
)
MERGE_ABANDONED = sentence(
    "worktrees.merge_abandoned", "The server stopped during the merge into %s. Nothing was merged, so merge again."
)
COPIED_FOLDER = sentence(
    "worktrees.copied_folder",
    "This task's folder is a copy of %s, which git still uses. Move that one away, and try again.",
)
REMOTE_TIMED_OUT = sentence(
    "worktrees.remote_timed_out",
    "%(remote)s did not answer in %(number)d seconds. Check the network and git's credentials.",
)
NO_REMOTE = sentence(
    "worktrees.no_remote", "The repository has no remote. Add one named origin in the workspace's folder."
)
BAD_REMOTE_SETTING = sentence(
    "worktrees.bad_remote_setting", "Git's setting %s names no remote. Correct it in the workspace's folder."
)
REPOSITORY_BUSY = sentence(
    "worktrees.repository_busy", "Another task is still writing to this repository. Try again in a moment."
)
CANNOT_WRITE_WORKTREES = sentence(
    "worktrees.cannot_write_worktrees", "Cannot write to the folder for worktrees, KANDEV_WORKTREES: %s"
)
HIDDEN_FILE_TO_COPY = sentence(
    "worktrees.hidden_file_to_copy",
    "The sandbox hides %s. Name what is needed under “Files to copy” in the workspace's settings.",
)
HIDDEN_PATH_TO_SHARE = sentence(
    "worktrees.hidden_path_to_share",
    "The sandbox hides %s. If the command needs it, share it in the workspace's settings.",
)
UPDATED = sentence("worktrees.updated", "The task was updated from %s.")
BRANCH_STAYS = sentence(
    "worktrees.branch_stays", "The branch stays where it is, since its commits were pushed or merged."
)
REPOSITORIES_LEFT = sentence(
    "worktrees.repositories_left", "These repositories came or went since, and were left so: %s"
)
NOT_A_FILE = sentence("worktrees.not_a_file", "%s is a repository, and not a file. Ask the agent to change it back.")
DISCARDED = sentence("worktrees.discarded", "The changes to %s were discarded.")
CHECKPOINT_LOST = sentence("worktrees.checkpoint_lost", "Git no longer has this checkpoint in %s.")
UNDO_UNDONE = sentence("worktrees.undo_undone", "An undo was taken back, so the files are as they were before it.")
DISCARD_UNDONE = sentence(
    "worktrees.discard_undone", "A discard was taken back, so the files are as they were before it."
)
UPDATE_UNDONE = sentence(
    "worktrees.update_undone", "An update from the base was taken back, so the files are as they were before it."
)
TURN_UNDONE = sentence(
    "worktrees.turn_undone", "The files were put back as they were before turn %(number)s, “%(prompt)s”."
)
FILES_PUT_BACK = sentence("worktrees.files_put_back", "The files were put back as they were at an earlier point.")
HALF_CHANGED = sentence(
    "worktrees.half_changed",
    "The files in %(folder)s are half changed, and will be put back once this is fixed: %(cause)s",
)
RESTORE_ABANDONED = sentence(
    "worktrees.restore_abandoned", "The server stopped while files were being put back, so that was taken back."
)
LEFT_SANDBOX = sentence(
    "worktrees.left_sandbox", "The task has left its sandbox. Some of its commits may be only in %(folder)s. %(cause)s"
)
GIT_FOLDER_IS_LINK = sentence(
    "worktrees.git_folder_is_link", "%s is a link, which a sandbox cannot protect. Turn worktrees on."
)
NO_COMMIT = sentence(
    "worktrees.no_commit", "Git gave no commit for the task's work. Ask the agent to repair its repository."
)
CHANGES_INCLUDES = sentence(
    "worktrees.changes_includes",
    "The task changes %(file)s, which lets files into the sandbox. Review it, and merge %(branch)s by hand.",
)
CHANGES_GIT_FILES = sentence(
    "worktrees.changes_git_files",
    "The task changes %(file)s, which git runs or obeys outside the sandbox. Review it, and merge %(branch)s by hand.",
)
COMMIT_UNENCRYPTED = sentence(
    "worktrees.commit_unencrypted",
    "A commit of this task holds %s unencrypted. Ask the agent to make its commits again.",
)
TESTS_PASSED = sentence("worktrees.tests_passed", "Tests passed")
TESTS_FAILED = sentence("worktrees.tests_failed", "Tests failed")
CHANGED_SINCE_TEST = sentence("worktrees.changed_since_test", "Changed since the test")
FILES_UNREAD = sentence("worktrees.files_unread", "Files not read yet")
NEVER_TESTED = sentence("worktrees.never_tested", "Never tested")
SETUP_TIMED_OUT = sentence("worktrees.setup_timed_out", "The set-up command did not finish in 30 minutes.")
SETUP_FAILED = sentence("worktrees.setup_failed", "The set-up command failed with exit code %d.")
SETUP_WAS_CONFINED = sentence(
    "worktrees.setup_was_confined",
    "It could reach only the listed hosts, since somebody had typed in Terminal or edited a file here, or the files "
    "are not the base's own. If it needs other hosts, allow them, or let it run first in a new task.",
)
BASE_NOT_FETCHED = sentence(
    "worktrees.base_not_fetched", "%(base)s could not be fetched, so the task may start from old files. %(cause)s"
)
CONTINUED_BRANCH_GONE = sentence("worktrees.continued_branch_gone", "The remote no longer has the branch %s.")
IN_REPOSITORY = sentence("worktrees.in_repository", "In %(name)s: %(cause)s")
READ_ONLY = sentence(
    "worktrees.read_only", "This repository is read-only for tasks. Discard its changes, or have an admin allow them."
)
PARTLY_MERGED = sentence(
    "worktrees.partly_merged",
    "The merge was cut off. Somebody has since built on its part in %(landed)s, and its part in %(missed)s no longer "
    "fits. Merge again to finish it.",
)
TOO_MANY_REPOSITORIES = sentence(
    "worktrees.too_many_repositories",
    "A task can have at most %(most)d repositories, and the folder has %(number)d. Leave some out in the workspace's "
    "settings.",
)
TOO_LARGE_TO_COPY = sentence("worktrees.too_large_to_copy", "Too large to copy from the workspace's folder: %s")
LINK_IN_THE_WAY = sentence("worktrees.link_in_the_way", "A link is in the way of %s. Delete it.")
NOTHING_TO_START_FROM = sentence(
    "worktrees.nothing_to_start_from",
    "None of the workspace's ticked repositories has a commit. Make a first commit, or tick another in its settings.",
)
NO_FIRST_COMMIT = sentence("worktrees.no_first_commit", "Not in this task, since it had no commit yet: %s")
