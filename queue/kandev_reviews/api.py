from typing import Any

from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Text, Time, page_of, validated
from kandev.core.errors import Invalid
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Id, Payload
from kandev_reviews.models import Review, ReviewStatus
from kandev_reviews.requests import ask_for_review, repeat_step_review
from kandev_reviews.verdicts import Opinion, opinions_in
from kandev_tasks.access import agent_of, task_for


class AgentComment(serializers.Serializer[Any]):
    path = Text()
    line = serializers.IntegerField()
    removed = Flag(help_text="The line was removed, and is numbered as in the old file.")
    code = Text(allow_blank=True, help_text="The line, as the reviewer saw it.")
    text = Text()


class AgentReview(serializers.Serializer[Opinion]):
    session_id = Text(source="review.session_id", help_text="The reviewer's conversation.")
    agent_id = Text(source="review.session.agent_id")
    asked_by = Text(source="review.asked_by.username", allow_null=True, help_text="Null if a step asked.")
    asked_at = Time(source="review.asked_at")
    state = Text(
        source="review.state", allow_blank=True, help_text="That of the changes judged. Blank until it starts."
    )
    verdict = serializers.ChoiceField(Review.Verdict.values, source="verdict_or_none", allow_null=True)
    standing = serializers.ChoiceField(ReviewStatus.values, help_text="What it says of the files as they are now.")
    summary = Text(source="review.summary", allow_blank=True)
    comments = AgentComment(source="review.comments", many=True)


class NewAgentReview(Payload):
    agent_id = Id(required=False, help_text="Leave out all fields to repeat the review of the task's step.")
    prompt = Text(max_length=MAX_LONG_TEXT, allow_blank=True, required=False, help_text="What to look for.")
    model = Id(required=False, allow_blank=True)
    effort = Id(required=False, allow_blank=True)


class ReviewsView(GenericAPIView[Review]):
    pagination_class = page_of("reviews")

    @extend_schema(responses=AgentReview(many=True))
    def get(self, request: Request, task_id: str) -> Response:
        """List the reviews that agents have made of the task, newest first. The newest is the task's verdict."""
        reviews = task_for(request, task_id).reviews.reverse()
        shown = reviews.filter(pk__in=[each.pk for each in self.paginate_queryset(reviews.only("task")) or []])
        opinions = opinions_in(shown.select_related("asked_by").prefetch_related("comments"))
        return self.get_paginated_response(AgentReview(opinions, many=True).data)  # type: ignore[arg-type]

    @extend_schema(request=NewAgentReview, responses={201: AgentReview})
    def post(self, request: Request, task_id: str) -> Response:
        """Have an agent review the task, once that has nothing else to run. Its comments go to your draft review.

        A repeat gets the review that is under way. 409 if another is, and `no_worktree` if the task has none.
        """
        task, fields = task_for(request, task_id), validated(NewAgentReview, request.data)
        if "agent_id" in fields:
            review = ask_for_review(task.pk, signed_in(request), agent_of(fields.pop("agent_id")), **fields)
        elif fields:
            raise Invalid(_("Name the agent that is to review the task."))
        else:
            review = repeat_step_review(task.pk)
        return Response(AgentReview(opinions_in(task.reviews.filter(pk=review.pk))[0]).data, 201)
