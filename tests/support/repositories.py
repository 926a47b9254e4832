"""Real git repositories."""

import os
import subprocess
from pathlib import Path

from tests.support.machine import program


def before_git(monkeypatch, folder, word, script):
    """Run a script in each git command that has this word, such as a `ulimit`. Returns what ends that."""
    wrapper, real = folder / "bin/git", program("git", "git")
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *{word}*) {script};; esac\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}{os.pathsep}{os.environ['PATH']}")
    return wrapper.unlink


class Checkout:
    def __init__(self, folder):
        self.folder = Path(folder)

    @classmethod
    def create(cls, folder, files=None):
        """A repository on `main`, whose one commit holds these files."""
        checkout = cls(folder)
        checkout.folder.mkdir(exist_ok=True)
        checkout.git("init", "--initial-branch=main")
        for setting in [("user.name", "Tester"), ("user.email", "tester@example.org"), ("commit.gpgSign", "false")]:
            checkout.git("config", *setting)
        if files:
            checkout.commit("Begin", files)
        return checkout

    def git(self, *words, check=True):
        done = subprocess.run([program("git", "git"), *words], cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.folder / name).read_text()

    def commit(self, message, files):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "--message", message)

    def hook(self, name, script):
        self.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (self.folder / ".git/hooks" / name).chmod(0o755)

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    def snapshot(self):
        """For showing that nothing changed: every file, every ref, and what is staged."""
        paths = (path for path in self.folder.rglob("*") if ".git" not in path.relative_to(self.folder).parts)
        files = {path: path.read_bytes() for path in paths if path.is_file()}
        # Those only keep what a sandbox borrows from `git gc`.
        refs = [ref for ref in self.git("show-ref", "--head").split("\n") if " refs/kandev/sandboxes/" not in ref]
        return files, refs, self.git("ls-files", "--stage"), self.git("status", "--short")
