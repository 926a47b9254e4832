from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Text, page_of, validated
from kandev_routing import history, monitors
from kandev_routing.api.base import MayClassify, Strict, WaitSerializer
from kandev_routing.api.tasks import (
    ClassifiedSerializer,
    LibraryChoiceSerializer,
    LookupHitSerializer,
    MediaRequestSerializer,
)
from kandev_routing.models import MAX_ID, Classification, MediaRequest, Observation
from kandev_routing.reasons import Reason, State


class ObservationSerializer(Strict):
    action = Text(help_text="check or monitor")
    reason = Choice(Reason.choices)
    routed = serializers.BooleanField()
    explanation = Text()

    class Meta:
        model = Observation
        fields = ("id", "action", "reason", "routed", "explanation", "observed_at")


class ClassificationSerializer(Strict):
    task_id = serializers.IntegerField(source="request_id")
    title = Text(source="request.title")
    library_id = serializers.IntegerField(allow_null=True)
    operator = Text(source="operator.username", allow_null=True)
    routing = Choice(Reason.choices, help_text="The reason that was recorded. A check never changes it.")
    explanation = Text()
    state = Choice(State.choices, help_text="By the recorded reason, or by a later check that reached the server.")
    under_way = serializers.BooleanField(help_text="It is unconfirmed only because the attempt has not ended.")
    other_library_id = serializers.IntegerField(
        source="other_library.pk", allow_null=True, help_text="The library that turned out to have the title."
    )
    last_check = ObservationSerializer(allow_null=True)
    reprocessed_as: Any = serializers.PrimaryKeyRelatedField(many=True, read_only=True, help_text="Task ids.")

    class Meta:
        model = Classification
        fields = (
            *("id", "task_id", "title", "library_id", "library_name", "method", "operator", "rule_name"),
            *("routing", "explanation", "state", "last_check", "metadata", "recorded_at", "under_way"),
            *("reprocessed_as", "other_library_id"),
        )


class CorrectedIdsSerializer(MediaRequestSerializer):
    suggestion = None  # type: ignore[assignment]

    class Meta(MediaRequestSerializer.Meta):
        fields = ("tmdb_id", "tvdb_id", "imdb_id", "seasons")  # type: ignore[assignment]


class IdsQuery(serializers.Serializer[Any]):
    tmdb_id = serializers.IntegerField(min_value=1, max_value=MAX_ID, required=False)
    tvdb_id = serializers.IntegerField(min_value=1, max_value=MAX_ID, required=False)
    imdb_id = Text(required=False, validators=MediaRequest._meta.get_field("imdb_id").validators)


class ResolvedSerializer(serializers.Serializer[Any]):
    title = LookupHitSerializer(allow_null=True)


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
        return Response(ObservationSerializer(history.record_check(self.get_object(), signed_in(request))).data)

    @extend_schema(request=WaitSerializer, responses=dict.fromkeys((200, 202), ObservationSerializer))
    @action(detail=True, methods=["post"])
    def monitor(self, request: Request, pk: int) -> Response:
        """Turn on what was requested of a title that is there but unmonitored, and start one search.

        Unless the latest reason is `not_monitored`, `left_unmonitored`, `seasons_not_monitored` or `monitor_refused`,
        the answer is 409 `invalid_state`.
        """
        past, operator = self.get_object(), signed_in(request)
        if validated(WaitSerializer, request.data)["wait"]:
            return Response(ObservationSerializer(monitors.monitor(past, operator)).data)
        return Response(ObservationSerializer(monitors.monitor_later(past, operator)).data, 202)

    @extend_schema(parameters=[IdsQuery], responses=ResolvedSerializer)
    @action(detail=True)
    def resolve(self, request: Request, pk: int) -> Response:
        """The title that a reprocess with these ids would mean. It changes nothing."""
        title = history.resolve(self.get_object(), **validated(IdsQuery, request.query_params.dict()))
        return Response(ResolvedSerializer({"title": title}).data)

    @extend_schema(request=CorrectedIdsSerializer, responses={201: MediaRequestSerializer})
    @action(detail=True, methods=["post"])
    def reprocess(self, request: Request, pk: int) -> Response:
        """Queue the title again as a new task, with any ids corrected.

        An id that is left out is kept, and null drops it. Ids count in the order TVDB, TMDB, IMDb, so a corrected one
        drops the old ones before it. While the server may still be adding the title, the answer is 409 `invalid_state`.
        """
        again = history.reprocess(self.get_object(), **validated(CorrectedIdsSerializer, request.data))
        return Response(MediaRequestSerializer(again).data, 201)

    @extend_schema(request=LibraryChoiceSerializer, responses={202: ClassifiedSerializer})
    @action(detail=True, methods=["post"])
    def refile(self, request: Request, pk: int) -> Response:
        """Reprocess the title into `other_library_id`, which already has it. History gets the outcome."""
        choice = validated(LibraryChoiceSerializer, request.data)
        routing = history.refile(self.get_object(), choice["library_id"], signed_in(request))
        return Response(ClassifiedSerializer(routing).data, 202)
