"""What a reviewer's tools write: comments on lines, and a verdict."""

from django.db.models import QuerySet

from kandev.core.errors import Conflict, Invalid
from kandev_queue.queues import locked_queue
from kandev_queue.session_queue import Queue
from kandev_reviews.diff_text import code_at
from kandev_reviews.models import Review, ReviewComment
from kandev_sessions.identity import SessionIdentity
from kandev_worktrees.changes import changes_of

# With these, all of a review fits in one prompt.
MAX_COMMENTS, COMMENT_CHARACTERS, CODE_CHARACTERS, SUMMARY_CHARACTERS = 50, 2000, 500, 4000


def save_comment(reviewer: SessionIdentity, path: str, line: int, text: str, *, removed: bool = False) -> ReviewComment:
    """Add a comment to the open review. A repeat adds none. It runs git, so call it outside a transaction."""
    with locked_queue(reviewer) as queue:
        _open_review(queue)
    with changes_of(queue.task) as changes:
        code = code_at(changes, path, line, removed=removed)[:CODE_CHARACTERS]
    with locked_queue(reviewer) as queue:
        comments = _open_review(queue).comments
        fields = {"path": path, "line": line, "removed": removed, "text": text}
        if comments.exclude(**fields).count() >= MAX_COMMENTS:
            raise Invalid(f"A review has at most {MAX_COMMENTS} comments. Put the rest in your summary.")
        return comments.get_or_create(defaults={"code": code}, **fields)[0]


def propose_verdict(reviewer: SessionIdentity, verdict: str, summary: str) -> None:
    """Record the verdict, in place of any that this review gave before. It counts once the turn has completed."""
    with locked_queue(reviewer) as queue:
        review = _open_review(queue)
        if verdict == Review.Verdict.REQUEST_CHANGES and not (summary or review.comments.exists()):
            raise Invalid("Say what has to change, in a comment or in the summary.")
        review.write(proposed=verdict, summary=summary)


def confirm_verdict(queue: Queue) -> None:
    """Make the proposed verdict final, since the locked reviewer's turn has completed."""
    for review in _open_reviews(queue):
        review.write(verdict=review.proposed)


def _open_reviews(queue: Queue) -> QuerySet[Review]:
    return Review.objects.filter(session=queue.session, verdict="").exclude(state="")


def _open_review(queue: Queue) -> Review:
    review = None if queue.is_idle else _open_reviews(queue).first()
    if review is None:
        raise Conflict("This review has ended. Answer in words.")
    return review
