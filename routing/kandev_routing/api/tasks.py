from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_field, extend_schema_view
from rest_framework import exceptions, mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Items, Text, page_of, validated
from kandev_routing import intake
from kandev_routing.api.base import MayClassify, Strict, WaitSerializer
from kandev_routing.classification import classify, classify_later
from kandev_routing.errors import InvalidLibraryId, TaskNotFound
from kandev_routing.models import MAX_SEASON, MAX_SEASONS, MediaRequest, MediaType, RequestStatus
from kandev_routing.reasons import Reason, State
from kandev_routing.rules import Suggestion, conditions_of
from kandev_routing.servers import search_titles
from kandev_routing.suggestions import Adviser


class SuggestionSerializer(serializers.Serializer[Any]):
    library_id = serializers.IntegerField(source="rule.library_id")
    rule_id = serializers.IntegerField(source="rule.pk", allow_null=True, help_text="Null unless a rule made it.")
    why = Text()
    conditions = serializers.DictField(
        required=False, help_text="If it was learned: those of a rule that does the same."
    )

    def to_representation(self, instance: Suggestion) -> dict[str, Any]:
        is_learned = not (instance.rule.pk or instance.has_the_title)
        learned = {"conditions": conditions_of(instance.rule)} if is_learned else {}
        return super().to_representation(instance) | learned


class MediaRequestSerializer(Strict):
    seasons = Items(
        child=serializers.IntegerField(min_value=0, max_value=MAX_SEASON), max_length=MAX_SEASONS, required=False
    )
    suggestion = serializers.SerializerMethodField()

    class Meta:
        model = MediaRequest
        read_only_fields = (
            "status",
            "details",
            "lookup_problem",
            "payload",
            "created_at",
            "cancelled_at",
            "is_declined",
        )
        fields = ("id", *intake.FACTS, "suggestion", *read_only_fields)
        extra_kwargs = {"imdb_id": {"allow_null": True}}

    def validate_imdb_id(self, imdb_id: str | None) -> str:
        return imdb_id or ""

    @cached_property
    def adviser(self) -> Adviser:
        return Adviser()

    @extend_schema_field(SuggestionSerializer(allow_null=True))
    def get_suggestion(self, request: MediaRequest) -> Any:
        suggestion = self.adviser.suggest(request)
        return suggestion and SuggestionSerializer(suggestion).data


class TaskQuery(serializers.Serializer[Any]):
    status = Choice(RequestStatus.choices, required=False)


class LibraryChoiceSerializer(serializers.Serializer[Any]):
    library_id = serializers.IntegerField(min_value=1)


class ClassifySerializer(LibraryChoiceSerializer, WaitSerializer):
    pass


class RoutingSerializer(serializers.Serializer[Any]):
    attempted = serializers.BooleanField()
    routed = serializers.BooleanField()
    arrType = Text(source="arr_type", allow_null=True)  # noqa: N815
    reason = Choice(Reason.choices)
    error = Text(allow_null=True)
    recorded = serializers.BooleanField(help_text="If not, the outcome was not stored, and a check settles it.")


class ClassifiedSerializer(serializers.Serializer[Any]):
    success = serializers.BooleanField(default=True, help_text="The choice is saved. It says nothing of the routing.")
    classificationId = serializers.IntegerField(source="classification.pk")  # noqa: N815
    libraryId = serializers.IntegerField(source="classification.library_id")  # noqa: N815
    libraryName = Text(source="classification.library_name")  # noqa: N815
    message = Text()
    state = Choice(State.choices, help_text="As history shows it.")
    routing = RoutingSerializer(source="*")


@extend_schema(tags=["routing"])
@extend_schema_view(list=extend_schema(parameters=[TaskQuery]))
class Tasks(mixins.ListModelMixin, mixins.RetrieveModelMixin, viewsets.GenericViewSet[MediaRequest]):
    """Requests for a movie or a series, oldest first.

    A `lookup_problem` is `arr_unreachable`, `arr_unauthorized`, `no_server` or `unknown_title`.
    """

    permission_classes = [MayClassify]
    queryset = MediaRequest.objects.all()
    serializer_class = MediaRequestSerializer
    pagination_class = page_of("tasks")
    lookup_value_converter = "int"

    def filter_queryset(self, queryset: QuerySet[MediaRequest]) -> QuerySet[MediaRequest]:  # type: ignore[override]
        return queryset.filter(**validated(TaskQuery, self.request.query_params.dict()))

    def get_object(self) -> MediaRequest:
        if found := MediaRequest.objects.filter(pk=self.kwargs["pk"]).first():
            return found
        raise TaskNotFound

    def create(self, request: Request) -> Response:
        """Queue a request. The whole body, of up to 64 KiB and 16 levels, is kept as its `payload`."""
        facts = validated(MediaRequestSerializer, request.data)
        return Response(MediaRequestSerializer(intake.add_request(payload=dict(request.data), **facts)).data, 201)

    def partial_update(self, request: Request, pk: int) -> Response:
        """Correct a pending task."""
        facts = validated(MediaRequestSerializer, request.data, partial=True)
        return Response(MediaRequestSerializer(intake.correct_request(pk, **facts)).data)

    def destroy(self, request: Request, pk: int) -> Response:
        """Delete a task, unless it is completed."""
        intake.delete_request(pk)
        return Response(status=204)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: int) -> Response:
        """Dismiss a pending task."""
        return Response(MediaRequestSerializer(intake.cancel_request(pk, signed_in(request))).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def restore(self, request: Request, pk: int) -> Response:
        """Make a cancelled task pending again. No rule routes it."""
        return Response(MediaRequestSerializer(intake.restore_request(pk)).data)


class Classify(APIView):
    """Save the choice of a library, then route the title. 200 means saved; only `routing.routed` means routed.

    Refusals change nothing, and come in this order: 400 `invalid_library_id`, 404 `task_not_found`, 409 `invalid_state`
    with `currentStatus`, 404 `library_not_found` and 400 `invalid_media_type`.
    """

    permission_classes = [MayClassify]

    @extend_schema(
        tags=["routing"], request=ClassifySerializer, responses=dict.fromkeys((200, 202), ClassifiedSerializer)
    )
    def post(self, request: Request, pk: int) -> Response:
        try:
            library_id = validated(LibraryChoiceSerializer, request.data)["library_id"]
        except exceptions.ValidationError:
            raise InvalidLibraryId from None
        if validated(WaitSerializer, request.data)["wait"]:
            return Response(ClassifiedSerializer(classify(pk, library_id, by=signed_in(request))).data)
        return Response(ClassifiedSerializer(classify_later(pk, library_id, by=signed_in(request))).data, 202)


class ClassifyWithoutPrefix(Classify):
    schema = None


class LookupQuery(serializers.Serializer[Any]):
    media_type = Choice(MediaType.choices)
    term = Text(max_length=200)


class LookupHitSerializer(serializers.Serializer[Any]):
    title = Text()
    year = serializers.IntegerField(allow_null=True)
    tmdb_id = serializers.IntegerField(allow_null=True)
    tvdb_id = serializers.IntegerField(allow_null=True)
    imdb_id = Text(allow_blank=True)
    overview = Text(allow_blank=True)


class LookupSerializer(serializers.Serializer[Any]):
    titles = LookupHitSerializer(many=True)


class Lookup(APIView):
    """Search through a server's own lookup, by name or as tmdb:N, tvdb:N or imdb:ttN."""

    permission_classes = [MayClassify]

    @extend_schema(tags=["routing"], parameters=[LookupQuery], responses=LookupSerializer)
    def get(self, request: Request) -> Response:
        titles = search_titles(**validated(LookupQuery, request.query_params))
        return Response(LookupSerializer({"titles": titles}).data)
