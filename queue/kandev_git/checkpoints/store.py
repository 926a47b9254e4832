"""Stores a snapshot in git. The row that names it is the caller's."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from kandev_git.checkpoints.details import Details, save_details
from kandev_git.commands import Git
from kandev_git.folder_names import key_of
from kandev_git.history import FIXED_DATES
from kandev_git.snapshots import Snapshot

CHECKPOINTS = "refs/kandev/checkpoints"


@dataclass(frozen=True)
class Part:
    """One repository of a task's folder, as it was."""

    tree: str
    head: str
    branch: str
    # Holds the tree and the head. Its message lists what was there and was not saved.
    commit: str
    # As in `Details`. Blank if there are none, and then a restore leaves them as git writes them.
    details: str = ""
    identities: str = ""

    def unsaved(self, git: Git) -> list[str]:
        """List the ignored, large and unreadable files. A folder's name ends in a slash."""
        return list(json.loads(git.run("cat-file", "commit", self.commit).rpartition("\n")[2]))


@dataclass(frozen=True)
class Saved:
    state: str
    # By the prefix of each repository's paths, which is "" for one at the top of the folder.
    parts: dict[str, Part]
    left_out: list[str]

    @classmethod
    def joined(cls, each: Mapping[str, "Saved"]) -> "Saved":
        """Join those of the worktrees that lie side by side under these prefixes."""
        parts = {prefix + inner: part for prefix, saved in each.items() for inner, part in saved.parts.items()}
        left_out = [prefix + name for prefix, saved in each.items() for name in saved.left_out]
        return cls(joined_state({prefix: saved.state for prefix, saved in each.items()}), parts, left_out)

    def within(self, prefix: str) -> dict[str, Part]:
        """Return one worktree's parts, by their prefixes in it."""
        return {name.removeprefix(prefix): part for name, part in self.parts.items() if name.startswith(prefix)}

    def is_like(self, other: "Saved") -> bool:
        def heads(saved: Saved) -> dict[str, tuple[str, str, str]]:
            return {prefix: (part.head, part.branch, part.details) for prefix, part in saved.parts.items()}

        return self.state == other.state and heads(self) == heads(other)

    def dumps(self) -> str:
        """Encode it as ASCII, since a name may not be valid Unicode."""
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text: str) -> "Saved":
        fields = json.loads(text)
        return cls(fields["state"], {name: Part(**part) for name, part in fields["parts"].items()}, fields["left_out"])


def joined_state(states: Mapping[str, str]) -> str:
    """Return one digest for those of a folder's repositories, by their prefixes."""
    return states[""] if "" in states else hashlib.sha256(ascii(sorted(states.items())).encode()).hexdigest()[:32]


def refs_of(top: str) -> str:
    return f"{CHECKPOINTS}/{key_of(top)}"


def save(top: str, files: Snapshot) -> Saved:
    """Store a snapshot that was just taken, with `keep`."""
    return save_with(top, files, save_details(top, files))


def save_with(top: str, files: Snapshot, details: dict[str, Details]) -> Saved:
    """Store one whose details are saved already. This reads no file, so an agent may be at work."""
    parts, left_out = {}, []
    for prefix, part in files.walk():
        message = f"Checkpoint\n\n{json.dumps([*part.ignored, *part.left_out])}\n"
        commit = part.git.having(**FIXED_DATES).write_scratch_commit(part.tree, *part.head.split(), message=message)
        pin(part.git, top, commit)
        parts[prefix] = Part(part.tree, part.head, part.branch, commit, *details[prefix])
        left_out += [prefix + name for name in part.left_out]
    return Saved(files.state, parts, left_out)


def pin(git: Git, top: str, commit: str) -> None:
    """Keep it from `git gc`. A ref named for its commit never moves, so a lock left by a kill matters to no other."""
    ref = f"{refs_of(top)}/{commit}"
    if not git.commit(ref):
        git.run("-c", "core.hooksPath=/dev/null", "update-ref", ref, commit)


def unpin_all(repository: Git, top: str) -> None:
    orders = repository.attempt("for-each-ref", "--format=delete %(refname)", refs_of(top)).stdout
    if orders:
        repository.attempt("update-ref", "--stdin", stdin=orders.decode(errors="surrogateescape"))
