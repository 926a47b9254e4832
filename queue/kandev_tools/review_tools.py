"""The tools that only a reviewer has."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints

from kandev_reviews.diff_text import find_file, numbered
from kandev_reviews.findings import COMMENT_CHARACTERS, SUMMARY_CHARACTERS, propose_verdict, save_comment
from kandev_sessions.identity import SessionIdentity
from kandev_tools.conversations import PAGE_CHARACTERS
from kandev_tools.tool import Json, Tool, own_task
from kandev_worktrees.changes import changes_of

ChangedPath = Annotated[str, Field(max_length=4096, description="A changed file, as the diff names it.")]


class ReadDiff(Tool):
    """Read the diff of one file that the task under review has changed, 20,000 characters a call."""

    only_reads: ClassVar = True
    runs_git: ClassVar = True
    path: ChangedPath
    offset: int = Field(0, ge=0, lt=2**30, description="The `offset` that the last call gave.")

    def run(self, caller: SessionIdentity) -> Json:
        with changes_of(own_task(caller)) as changes:
            text, end = numbered(changes, find_file(changes, self.path)), self.offset + PAGE_CHARACTERS
        return {"diff": text[self.offset : end], "offset": end if end < len(text) else None}


class AddReviewComment(Tool):
    """Comment on one line of a changed file. It answers with that line, so check that it is the one that you meant."""

    is_harmless: ClassVar = True
    runs_git: ClassVar = True
    path: ChangedPath
    line: int = Field(ge=1, lt=2**31, description="Its number in the diff.")
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=COMMENT_CHARACTERS)] = Field(
        description="What is wrong there, and what would be right."
    )
    removed: bool = Field(default=False, description="The diff marks the line as removed.")

    def run(self, caller: SessionIdentity) -> Json:
        comment = save_comment(caller, self.path, self.line, self.text, removed=self.removed)
        return {"path": comment.path, "line": comment.line, "code": comment.code}


class SubmitReview(Tool):
    """Give your one verdict, after your comments, and then end your turn. Approve only if nothing has to change."""

    is_harmless: ClassVar = True
    verdict: Literal["approve", "request_changes"]
    summary: Annotated[str, StringConstraints(strip_whitespace=True, max_length=SUMMARY_CHARACTERS)] = Field(
        "", description="Why, in a few sentences, and whatever belongs to no one line."
    )

    def run(self, caller: SessionIdentity) -> Json:
        propose_verdict(caller, self.verdict, self.summary)
        return {"verdict": self.verdict}
