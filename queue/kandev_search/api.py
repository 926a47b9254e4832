from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, PageQuery, Text, Time, validated
from kandev_search.results import COUNTED, MAX_QUERY, PATH, Hit, Results
from kandev_sessions.models import Message


class SearchQuery(PageQuery):
    q = Text(max_length=MAX_QUERY, allow_blank=True, help_text="Plain text. A hit has all of its words.")
    workspace_id = Text(max_length=64, default="", allow_blank=True, help_text="Search only this workspace.")


class HitSerializer(serializers.Serializer[Hit]):
    task_id = Text(source="task.pk")
    task_title = Text(source="task.title")
    session_id = Text(allow_null=True, help_text="Null for a changed path, as are `message_id` and `created_at`.")
    message_id = serializers.IntegerField(allow_null=True)
    created_at = Time(allow_null=True)
    kind = Choice([PATH, *Message.Kind.values])
    excerpt = Text(help_text="The text around the first match, or the path.")
    url = Text(help_text="The path of the page that shows it.")


class SearchPage(serializers.Serializer[Any]):
    results = HitSerializer(many=True)
    total = serializers.IntegerField(help_text=f"Counting may stop {COUNTED} hits past `offset`.")
    limit = serializers.IntegerField()
    offset = serializers.IntegerField()


class SearchView(APIView):
    @extend_schema(operation_id="search", parameters=[SearchQuery], responses=SearchPage)
    def get(self, request: Request) -> Response:
        """Search the changed paths and the agents' conversations of the caller's workspaces."""
        asked = validated(SearchQuery, request.query_params)
        offset, limit = asked["offset"], asked["limit"]
        found = Results(signed_in(request), asked["q"], start=offset, workspace_id=asked["workspace_id"])
        page = {"results": found[offset : offset + limit], "total": len(found), "limit": limit, "offset": offset}
        return Response(SearchPage(page).data)
