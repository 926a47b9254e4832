"""Runs the user's git hooks for Kandev's own commits and pushes: in the task's folder, and in its sandbox if any."""

from dataclasses import dataclass, replace
from pathlib import Path

from kandev.core.errors import Conflict
from kandev.core.scratch import temporary_folder
from kandev.core.stored_text import joined
from kandev.core.text import MAX_LONG_TEXT, storable
from kandev_execution.shares import Share
from kandev_git.commands import Git
from kandev_git.hook_files import hooks_setting, is_program
from kandev_git.programs import run_program
from kandev_git.ref_files import RefFiles
from kandev_worktrees import sentences
from kandev_worktrees.models import Worktree
from kandev_worktrees.sandbox_layout import Layout
from kandev_worktrees.sandboxes.exchange import inside_of
from kandev_worktrees.sandboxes.hook_copies import copy_hooks, hooks_copy


class HookRefused(Conflict):
    code = "hook_refused"


@dataclass(frozen=True)
class Hooks:
    worktree: Worktree
    # A hook is taken from the first of these that has it.
    folders: tuple[Path, ...]

    @classmethod
    def of(cls, worktree: Worktree) -> "Hooks":
        git, setting = inside_of(worktree), hooks_setting(worktree.repository_path)
        if worktree.sandboxed:
            copy_hooks(worktree)
            layout = Layout.of(worktree)
            # The user's come first, since the agent can change the clone's. The set-up may have added some there.
            is_set = "hookspath" in RefFiles(layout.clone).read("config").lower()
            own = git.run("config", "--local", "core.hooksPath", ok=(0, 1)) if is_set else ""
            folders = [hooks_copy(layout), Path(worktree.path, own or layout.clone / "hooks")]
        else:
            folders = [Path(worktree.path, git.run("rev-parse", "--git-path", "hooks"))]
            folders += [Path(worktree.repository_path, setting)] if setting else []
        tracked = [Path(worktree.path, setting)] if setting and not Path(setting).is_absolute() else []
        return cls(worktree, (*tracked, *folders))

    def find(self, name: str) -> Path | None:
        return next((folder / name for folder in self.folders if is_program(folder / name)), None)

    def run(self, git: Git, name: str, *arguments: str, stdin: str = "") -> bool:
        """Run one with this git's index. Return False if there is none, and raise `HookRefused` if it fails."""
        if not (hook := self.find(name)):
            return False
        if self.worktree.prefix:
            # It may build against a repository beside its own.
            git = replace(git, executor=git.executor.sharing(Share(Path(self.worktree.top))))
        # Through a shell, which runs a script that has no #! line, as git does.
        code, said = run_program(git, ["sh", "-c", '"$0" "$@"', str(hook), *arguments], stdin)
        if code == 0:
            return True
        words = [(sentences.HOOK_TIMED_OUT if code is None else sentences.HOOK_REFUSED) % name]
        if self.worktree.sandboxed:
            words.append(str(sentences.HOOK_IN_SANDBOX))
        raise HookRefused(joined("\n\n", joined(" ", *words), said), hook=name, output=said)

    def check_message(self, git: Git, message: str) -> str:
        """Return a commit's message as the hooks have left it."""
        if not (self.find("prepare-commit-msg") or self.find("commit-msg")):
            return message
        with temporary_folder() as folder:
            (file := folder / "COMMIT_EDITMSG").write_text(f"{message}\n", encoding="utf-8")
            git = replace(git, executor=git.executor.sharing(Share(folder, writable=True, private=True)))
            self.run(git, "prepare-commit-msg", str(file), "message")
            self.run(git, "commit-msg", str(file))
            try:
                with git.executor.open(file) as edited:
                    return storable(edited.read(4 * MAX_LONG_TEXT).decode(errors="replace")).strip() or message
            except FileNotFoundError:
                return message
