"""What a range of commits holds besides the difference between its ends."""

from kandev_git.commands import Git

ENCRYPTED = b"\0GITCRYPT\0"
# So that the same files give the same commit.
FIXED_DATES = dict.fromkeys(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"], "2000-01-01T00:00:00Z")
FILE, LINK = "100", "120"
# A merge commit counts for the files in which it differs from every parent.
LOG = ("log", "--raw", "-z", "-c", "--root", "--no-abbrev", "--no-renames", "--no-show-signature", "--format=")


def written_in(git: Git, *revisions: str, kinds: tuple[str, ...] = (FILE, LINK)) -> dict[str, set[str]]:
    """Map the name of each file that these commits wrote to the ids of its contents."""
    items = [item for item in git.items(*LOG, *revisions, "--") if item]
    written: dict[str, set[str]] = {}
    for details, name in zip(items[::2], items[1::2], strict=True):
        # The parents' modes and then its own, their blobs and then its own, and a status.
        fields = details.lstrip("\n:").split()[:-1]
        if fields[len(fields) // 2 - 1].startswith(kinds):
            written.setdefault(name, set()).add(fields[-1])
    return written


def first_unencrypted(git: Git, commit: str) -> str:
    """Name a file that this checkout's attributes give to git-crypt, and that a new commit holds in plain text."""
    written = written_in(git, commit, "--not", "--branches", "--remotes", kinds=(FILE,))
    for name, used in git.filters_of(written).items():
        for blob in written[name] if used.startswith("git-crypt") else ():
            if git.attempt("cat-file", "blob", blob).stdout[: len(ENCRYPTED)] not in (ENCRYPTED, b""):
                return name
    return ""


def merge_base(git: Git, head: str, *others: str) -> str:
    """Return the commit from which a merge would start, or "" if there is none.

    Where there are several, git merges them first. A diff from only one would hide the undoing of another's work.
    """
    first, *more = git.run("merge-base", "--all", head, *others, ok=(0, 1)).split("\n")
    for other in more:
        merged = ("merge-tree", "--write-tree", "--allow-unrelated-histories", first, other)
        first = git.having(**FIXED_DATES).write_scratch_commit(git.run(*merged, ok=(0, 1)).split("\n")[0], first, other)
    return first
