from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Text, Time, validated
from kandev.core.idempotency import create_once
from kandev.workbench.attempts.comparison import Column, columns_of
from kandev_queue.payloads import Id
from kandev_reviews.models import ReviewStatus
from kandev_tasks.access import task_for
from kandev_workflow.api.attempts import AttemptChoice, choice_of
from kandev_workflow.api.tasks import TaskStatusSerializer
from kandev_workflow.attempts.new_attempts import add_attempt, require_worktree_per_task
from kandev_worktrees.models import DiffStatus


class AttemptCost(serializers.Serializer[Any]):
    currency = Text()
    amount = serializers.FloatField()


class AttemptSerializer(serializers.Serializer[Column]):
    id = Text(source="attempt.task.pk", help_text="That of its task.")
    agent_id = Text(source="attempt.agent_id", allow_null=True, help_text="Null until a step has chosen one.")
    model = Text(source="attempt.model", allow_blank=True)
    effort = Text(source="attempt.effort", allow_blank=True)
    step_id = Text(source="attempt.task.step_id")
    status = TaskStatusSerializer(source="attempt.status")
    kept = Flag(source="attempt.is_kept")
    archived_at = Time(source="attempt.task.archived_at", allow_null=True)
    tests = serializers.ChoiceField(DiffStatus.Verdict.values, source="attempt.diff.verdict", default="untested")
    files = serializers.IntegerField(source="attempt.diff.file_count", default=0, help_text="Of its unmerged changes.")
    added = serializers.IntegerField(source="attempt.diff.added", default=0)
    removed = serializers.IntegerField(source="attempt.diff.removed", default=0)
    seconds = serializers.SerializerMethodField(help_text="Of its turns, tests included.")
    tokens = serializers.IntegerField(source="usage.tokens", allow_null=True)
    costs = serializers.SerializerMethodField()
    last_words = Text(source="words.text", default="", allow_blank=True, help_text="Its agent's last answer.")
    review = serializers.ChoiceField(ReviewStatus.values, source="opinion.standing", allow_null=True)

    def get_seconds(self, column: Column) -> float:
        return column.usage.time.total_seconds()

    @extend_schema_field(AttemptCost(many=True))
    def get_costs(self, column: Column) -> list[dict[str, Any]]:
        return [{"currency": currency, "amount": amount} for currency, amount in column.usage.costs]


class Attempts(serializers.Serializer[Any]):
    attempts = AttemptSerializer(many=True)


class NewAttempt(AttemptChoice):
    request_id = Id(required=False, help_text="A repeat with this id gets the same attempt.")


class AttemptsView(APIView):
    @extend_schema(responses=Attempts)
    def get(self, request: Request, task_id: str) -> Response:
        """List the attempts at this task, oldest first, archived ones too. An ordinary task is its only attempt."""
        return Response(Attempts({"attempts": columns_of(task_for(request, task_id))}).data)

    @extend_schema(request=NewAttempt, responses={201: AttemptSerializer})
    def post(self, request: Request, task_id: str) -> Response:
        """Add an attempt, from the task's first prompt and the same base commit.

        The answer is 409 `cannot_try` if five are open, one has been merged or pushed, the task continues a pull
        request, or it has no worktree of its own.
        """
        user, task, fields = signed_in(request), task_for(request, task_id), validated(NewAttempt, request.data)
        require_worktree_per_task(task.workspace)
        choice, key = choice_of(fields), fields.get("request_id")

        def add() -> str:
            return add_attempt(user, task.pk, choice).pk

        new = task_for(request, create_once(f"attempt {user.pk} {task.pk} {key}", add)[0] if key else add())
        column = next(each for each in columns_of(new) if each.attempt.task == new)
        return Response(AttemptSerializer(column).data, status=201)
