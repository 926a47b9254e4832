"""Where a reviewer's comments go, and where its verdict takes the task. Each function takes a locked queue."""

from django.utils import timezone

from kandev.core.wakeups import announce
from kandev_queue.events import MERGE_LOOP_TOPIC, SWEEP_TOPIC
from kandev_queue.models import Turn
from kandev_queue.prompts import WORKFLOW, Prompt
from kandev_queue.session_queue import Queue
from kandev_reviews.findings import confirm_verdict
from kandev_reviews.models import Review, ReviewComment
from kandev_tasks.models import Step
from kandev_workflow.line_comments import MAX_DRAFTS, Comment, as_one_prompt
from kandev_workflow.models import DraftComment
from kandev_workflow.sessions import agent_for, author_queue, switch_to
from kandev_workflow.transitions import Move
from kandev_worktrees.diff_status import diff_status_of
from kandev_worktrees.models import DiffStatus

SENT_BACK = "A reviewer has asked for changes to your work. Make them, or say why one would be wrong."


def end_reviewers_turn(queue: Queue, outcome: Turn.Outcome) -> None:
    """Confirm its verdict if the turn completed. However it ended, give its comments to the person who asked."""
    if outcome == Turn.Outcome.COMPLETED:
        confirm_verdict(queue)
    new = ReviewComment.objects.filter(review__session=queue.session, review__asked_by__isnull=False, is_drafted=False)
    for comment in new.select_related("review"):
        whose = {"task": queue.task, "author_id": comment.review.asked_by_id}
        if DraftComment.objects.filter(**whose).count() < MAX_DRAFTS:
            key = f"review-{queue.session.pk}-{comment.pk}"
            DraftComment.objects.get_or_create(**whose, key=key, defaults=vars(Comment.of(comment)))
            new.filter(pk=comment.pk).update(is_drafted=True)
    # A person's edit is not retested during a turn, and outside a step that reviews this one makes no move.
    if not queue.task.step.reviews and diff_status_of(queue.task).verdict == DiffStatus.Verdict.CHANGED:
        DiffStatus.objects.filter(task=queue.task).update(edited_at=timezone.now())
        announce(MERGE_LOOP_TOPIC)
    # Its copy of the files can go.
    announce(SWEEP_TOPIC)


def move_by_verdict(queue: Queue, retest: Step | None) -> Move | None:
    """Return the move that follows any completed turn in a step that reviews. `retest` is for files changed there."""
    task, step, state = queue.task, queue.task.step, diff_status_of(queue.task).state
    review, current = task.reviews.last() or Review(), queue.queues.current(task)
    # Only this step's own verdict counts, and only on the files as they are now.
    verdict = review.verdict if (review.step_generation, review.state) == (task.transition_generation, state) else ""
    if verdict == Review.Verdict.REQUEST_CHANGES and not review.is_sent:
        return _send_back(queue, review)
    if current and current.tail():
        return None
    if retest or (review.state and state not in ("", review.state)):
        return Move(retest or step, WORKFLOW)
    return Move(step.on_done, WORKFLOW) if step.on_done and verdict == Review.Verdict.APPROVE else None


def _send_back(queue: Queue, review: Review) -> Move | None:
    """Give the comments to the author: in the step's `on_failure` if an agent can work there, and otherwise here."""
    task, back, author = queue.task, queue.task.step.on_failure, author_queue(queue.queues, queue.task)
    text = as_one_prompt(f"{SENT_BACK}\n\n{review.summary}", map(Comment.of, review.comments.all()))
    review.write(is_sent=True)
    if back and _takes_comments(back) and ((agent := agent_for(task, back)) or author):
        # Only an agent that is new to the task needs the step's own prompt as well.
        is_new = agent is not None and not (author and author.session.agent_id == agent.pk)
        return Move(back, WORKFLOW, text, runs_step=is_new)
    if author:
        author.lift_empty_pause()
        switch_to(author)
        author.insert(Prompt(WORKFLOW, text), first=True)
    return None


def _takes_comments(step: Step) -> bool:
    """Say whether refused work may go there. Shell would run the comments, and other steps would publish it."""
    publishes = step.merges_on_entry or step.opens_pull_request or step.is_done
    return step.abilities.converses and not (step.reviews or publishes)
