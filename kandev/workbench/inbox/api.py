from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Text, page_of
from kandev.workbench.inbox.items import inbox_of, read_items
from kandev_reviews.models import ReviewStatus
from kandev_workflow.models import State


class InboxItemSerializer(serializers.Serializer[Any]):
    task_id = Text(source="task.pk", allow_null=True, help_text="Null for a schedule, a target or a recording.")
    workspace_id = Text(source="task.workspace_id", allow_null=True)
    title = Text()
    state = serializers.ChoiceField(State.values, source="status.state", help_text="needs_you or ready.")
    reason = Text(source="status.reason")
    summary = Text(allow_blank=True, help_text="The agent's last words, on one line.")
    review = serializers.ChoiceField(
        ReviewStatus.values,
        source="opinion.standing",
        allow_null=True,
        help_text="What its latest reviewing agent says.",
    )
    attempt_ids = serializers.ListField(
        child=Text(), source="group.task_ids", default=list, help_text="The attempts that it stands for, if several."
    )
    url = Text(help_text="The path of its page.")


class InboxView(GenericAPIView[Any]):
    pagination_class = page_of("items")

    @extend_schema(responses=InboxItemSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List what needs you, then what is ready for review."""
        page = self.paginate_queryset(inbox_of(signed_in(request)).first)
        return self.get_paginated_response(InboxItemSerializer(read_items(page or []), many=True).data)
