"""Signs a task's commits as they leave it. A sandbox has no key, so its agent's commits are unsigned until then."""

import re
from collections.abc import Iterable

from kandev_git.commands import Git

AUTHOR = re.compile(r"(.*?) ?<(.*)> (.*)")
# Other tasks' commits have not left either.
OTHERS_HAVE = ("--exclude=kandev/*", "--exclude=kandev-*", "--branches", "--remotes", "--tags")


def sign_commits(git: Git, head: str, merged: Iterable[str]) -> str:
    """Return a copy of this history in which each commit that only tasks have is signed, if git is set to sign.

    `merged` names more commits that must stay as they are. No branch moves.
    """
    if not git.is_on("commit.gpgSign"):
        return head
    copies: dict[str, str] = {}
    listing = ("rev-list", "--reverse", "--topo-order", "--parents", "--ignore-missing")
    for line in git.run(*listing, head, "--not", *merged, *OTHERS_HAVE, "--").splitlines():
        commit, *parents = line.split()
        header, _gap, message = git.run("cat-file", "commit", commit).partition("\n\n")
        fields = {name: value for name, _gap, value in (each.partition(" ") for each in header.split("\n"))}
        if fields.keys() & {"gpgsig", "gpgsig-sha256"} and copies.keys().isdisjoint(parents):
            continue
        # As in a rebase, the author stays and the signer is the committer.
        author = AUTHOR.fullmatch(fields["author"])
        name, email, date = author.groups() if author else ("", "", "")
        signer = git.having(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_AUTHOR_DATE=f"@{date}")
        encoding = ("-c", f"i18n.commitEncoding={fields.get('encoding', 'UTF-8')}")
        flags = [word for parent in parents for word in ("-p", copies.get(parent, parent))]
        copies[commit] = signer.run(
            *encoding, "commit-tree", "--gpg-sign", *flags, fields["tree"], stdin=f"{message}\n"
        )
    return copies.get(head, head)
