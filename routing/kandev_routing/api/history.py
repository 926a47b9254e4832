from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Text, page_of, validated
from kandev_routing import history
from kandev_routing.api.base import MayClassify, Strict
from kandev_routing.api.tasks import MediaRequestSerializer
from kandev_routing.models import Classification, Observation
from kandev_routing.reasons import State


class ObservationSerializer(Strict):
    reason = Text()
    routed = serializers.BooleanField()
    explanation = Text()

    class Meta:
        model = Observation
        fields = ("id", "reason", "routed", "explanation", "observed_at")


class ClassificationSerializer(Strict):
    task_id = serializers.IntegerField(source="request_id")
    title = Text(source="request.title")
    library_id = serializers.IntegerField(allow_null=True)
    operator = Text(source="operator.username", allow_null=True)
    routing = Text(help_text="The reason that was recorded. A check never changes it.")
    explanation = Text()
    state = Choice(State.choices, help_text="By the recorded reason, or by a later check that reached the server.")
    last_check = ObservationSerializer(allow_null=True)

    class Meta:
        model = Classification
        fields = (
            *("id", "task_id", "title", "library_id", "library_name", "method", "operator", "rule_name"),
            *("routing", "explanation", "state", "last_check", "metadata", "recorded_at"),
        )


class CorrectedIdsSerializer(MediaRequestSerializer):
    seasons = suggestion = None  # type: ignore[assignment]

    class Meta(MediaRequestSerializer.Meta):
        fields = ("tmdb_id", "tvdb_id", "imdb_id")  # type: ignore[assignment]


class HistoryQuery(serializers.Serializer[Any]):
    state = Choice(State.choices, required=False)


@extend_schema(tags=["routing"])
@extend_schema_view(list=extend_schema(parameters=[HistoryQuery]))
class History(viewsets.ReadOnlyModelViewSet[Classification]):
    """Every choice of a library and what came of it, newest first."""

    permission_classes = [MayClassify]
    serializer_class = ClassificationSerializer
    pagination_class = page_of("history")
    lookup_value_converter = "int"

    def get_queryset(self) -> QuerySet[Classification]:
        state = validated(HistoryQuery, self.request.query_params.dict()).get("state")
        everything = Classification.objects.for_display()
        return everything.in_state(state) if state else everything

    @extend_schema(request=None, responses=ObservationSerializer)
    @action(detail=True, methods=["post"])
    def check(self, request: Request, pk: int) -> Response:
        """Ask the server that was used whether it has the title. It adds nothing."""
        return Response(ObservationSerializer(history.check(self.get_object(), signed_in(request))).data)

    @extend_schema(request=CorrectedIdsSerializer, responses={201: MediaRequestSerializer})
    @action(detail=True, methods=["post"])
    def reprocess(self, request: Request, pk: int) -> Response:
        """Queue the title again as a new task, with any ids corrected."""
        again = history.reprocess(self.get_object(), **validated(CorrectedIdsSerializer, request.data))
        return Response(MediaRequestSerializer(again).data, 201)
