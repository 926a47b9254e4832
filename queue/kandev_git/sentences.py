"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

NOT_INSTALLED = sentence(
    "git.not_installed", "Install git on the server, or turn the workspace's worktrees off in Settings."
)
TIMED_OUT = sentence("git.timed_out", "Git did not finish in ten minutes. Check the repository and its hooks.")
DISK_FULL = sentence("git.disk_full", "The disk that holds %s is full. Free some space.")
GIT_SAID = sentence("git.git_said", "Git said: %s")
KILLED = sentence("git.killed", "“git %(command)s” was ended by signal %(number)d.")
FAILED_SILENTLY = sentence(
    "git.failed_silently",
    "“git %(command)s” failed with exit code %(number)d and gave no reason. A hook or a filter may have failed.",
)
CANNOT_WRITE = sentence("git.cannot_write", "Cannot write in %(folder)s: %(cause)s")
HALF_CHANGED = sentence(
    "git.half_changed", "The files in %(folder)s are half changed, and will be put back once this is fixed: %(cause)s"
)
BUSY = sentence("git.busy", "Another git command is running in %s. Let it finish.")
SUBMODULE_FAILED = sentence("git.submodule_failed", "The submodule %(name)s could not be checked out. %(cause)s")
NO_CREDENTIALS = sentence(
    "git.no_credentials",
    "The sandbox has none of your credentials. Check it out in the workspace's folder, for new tasks.",
)
FILTER_FAILED = sentence(
    "worktrees.filter_failed",
    "The repository's filter “%(name)s” cannot run in the sandbox. Put its program on the server's PATH, or share "
    "what it needs in the workspace's settings. %(cause)s",
)
NO_COMMIT = sentence(
    "git.not_a_commit", "What the task has checked out is no commit. Ask the agent to repair its repository."
)
TESTED_WITHOUT = sentence(
    "git.tested_without", "The test ran without these new files, since git ignores them and no merge takes them: %s"
)
TESTED_WITH_ORIGINALS = sentence(
    "git.tested_with_originals",
    "The test ran without the task's changes to these files, since no merge takes what is outside the repositories: %s",
)
REWRITES_REVERTED = sentence(
    "git.rewrites_reverted",
    "These files changed alike in two test runs, so they were put back. The changed version of each is beside it, "
    "with .during-test after its name, and is not merged: %s",
)
WOULD_OVERWRITE = sentence(
    "worktrees.would_overwrite", "This would overwrite %s, which no checkpoint can hold. Move it away first."
)
CANNOT_SAVE_FILES = sentence(
    "worktrees.cannot_save_files", "Cannot save or put back the files in %(folder)s: %(cause)s"
)
SPARSE_INSIDE = sentence(
    "git.sparse_inside",
    "A sparse checkout that was made in the sandbox would merge as deleted files. Run “git sparse-checkout disable” "
    "there. One in the workspace's own folder works, and new tasks get it.",
)
