"""Servers, libraries and rules."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import IsAdmin, IsAdminOrReading, Items, Text, page_of, validated
from kandev_routing import libraries, previews, rules, seerr_connection, servers
from kandev_routing.api.base import MayClassify, Reference, Strict
from kandev_routing.arr.client import Arr
from kandev_routing.models import MAX_ID, Library, Rule, SeerrConnection, Server


class ArrServerSerializer(Strict):
    class Meta:
        model = Server
        fields = ("id", "name", "kind", "url", "api_key", "is_active")
        extra_kwargs = {"api_key": {"write_only": True}}


class RootFolderSerializer(serializers.Serializer[Any]):
    path = Text()
    accessible = serializers.BooleanField()


class ArrOptionSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField()
    name = Text()


class ArrOfferSerializer(serializers.Serializer[Any]):
    version = Text()
    root_folders = RootFolderSerializer(many=True)
    quality_profiles = ArrOptionSerializer(many=True)
    language_profiles = ArrOptionSerializer(many=True)
    tags = ArrOptionSerializer(many=True)


class LibrarySerializer(Strict):
    server_id = Reference(source="server", queryset=Server.objects.all(), required=False, allow_null=True)
    tags = Items(child=serializers.IntegerField(min_value=1, max_value=MAX_ID), max_length=100, required=False)

    class Meta:
        model = Library
        exclude = ("server",)


class LibraryHealthSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="library.pk")
    name = Text(source="library.name")
    ok = serializers.BooleanField()
    problem = Text(allow_null=True)


class SeerrHealthSerializer(serializers.Serializer[Any]):
    problems = serializers.ListField(child=Text())


class RoutingHealthSerializer(serializers.Serializer[Any]):
    libraries = LibraryHealthSerializer(many=True)
    seerr = SeerrHealthSerializer(allow_null=True, help_text="Null without a connection to Seerr.")


def _words() -> Items:
    return Items(child=Text(max_length=200), max_length=100, required=False)


class RoutingRuleSerializer(Strict):
    library_id = Reference(source="library", queryset=Library.objects.all())
    position = serializers.IntegerField(min_value=0, max_value=MAX_ID, required=False)
    genres = _words()
    certifications = _words()
    languages = _words()
    requesters = _words()
    studios = _words()
    networks = _words()
    not_genres = _words()
    not_certifications = _words()
    not_languages = _words()
    not_requesters = _words()
    not_studios = _words()
    not_networks = _words()

    class Meta:
        model = Rule
        exclude: Any = ("library",)


class RuleConditionsSerializer(RoutingRuleSerializer):
    position = None  # type: ignore[assignment]

    class Meta:
        model = Rule
        fields = ("library_id", *rules.CONDITIONS)


class PreviewedSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(help_text="In history.")
    title = Text(source="request.title")
    library_id = serializers.IntegerField(allow_null=True)
    library_name = Text()


class RulePreviewSerializer(serializers.Serializer[Any]):
    total = serializers.IntegerField(help_text="Past requests of this media type that were looked at.")
    without_details = serializers.IntegerField()
    matched = serializers.IntegerField()
    taken_earlier = serializers.IntegerField(help_text="Matches that an earlier rule would take.")
    agreed = serializers.IntegerField(help_text="Other matches that went to this rule's library.")
    examples = PreviewedSerializer(many=True)


class Resource(viewsets.ModelViewSet[Any]):
    """Hands each write to the one function that makes it."""

    permission_classes: Any = [MayClassify, IsAdminOrReading]
    http_method_names = ["get", "post", "patch", "delete", "head", "options"]
    lookup_value_converter = "int"
    save: Any
    remove: Any

    def perform_create(self, serializer: Any) -> None:
        serializer.instance = self.save(serializer.Meta.model(), **serializer.validated_data)

    def perform_update(self, serializer: Any) -> None:
        self.save(serializer.instance, **serializer.validated_data)

    def perform_destroy(self, instance: Any) -> None:
        self.remove(instance)


@extend_schema(tags=["routing"])
class Servers(Resource):
    """Radarr and Sonarr servers. Admins only. One that has libraries cannot be deleted."""

    permission_classes = [IsAdmin]
    queryset = Server.objects.all()
    serializer_class = ArrServerSerializer
    pagination_class = page_of("servers")
    save, remove = staticmethod(servers.save_server), staticmethod(servers.delete_server)

    @extend_schema(request=None, responses=ArrOfferSerializer)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: int) -> Response:
        """Connect, and list what a library can choose from. A failure is 502."""
        return Response(ArrOfferSerializer(Arr(self.get_object()).offer()).data)


@extend_schema(tags=["routing"])
class Libraries(Resource):
    """Libraries, which only admins change. Saving one checks its folder, profiles and tags against the live server.

    `number` is its key in the queue. With no server, it records choices and sends nothing. A request's own seasons
    replace `monitor`. For movies that is movieOnly, movieAndCollection or none, and for series all, future, missing,
    pilot, firstSeason, latestSeason or none. Only Sonarr 3 has a `language_profile_id`.
    """

    queryset = Library.objects.all()
    serializer_class = LibrarySerializer
    pagination_class = page_of("libraries")
    save, remove = staticmethod(libraries.save_library), staticmethod(libraries.delete_library)


@extend_schema(tags=["routing"])
class Rules(Resource):
    """Rules, in order, which only admins change. The first that matches a request suggests its library.

    With `is_automatic` it also routes the request. Runtimes are in minutes.
    """

    queryset = Rule.objects.all()
    serializer_class = RoutingRuleSerializer
    pagination_class = page_of("rules")
    save, remove = staticmethod(rules.save_rule), staticmethod(rules.delete_rule)

    @extend_schema(request=RuleConditionsSerializer, responses=RulePreviewSerializer)
    @action(detail=False, methods=["post"])
    def preview(self, request: Request) -> Response:
        """What a new last rule with these conditions would have made of past requests. It saves nothing."""
        rule = Rule(**validated(RuleConditionsSerializer, request.data))
        return Response(RulePreviewSerializer(previews.preview_rule(rule)).data)

    @extend_schema(request=RuleConditionsSerializer, responses=dict.fromkeys((200, 201), RoutingRuleSerializer))
    @action(detail=False, methods=["post"])
    def adopt(self, request: Request) -> Response:
        """Keep a learned suggestion's library and conditions as a rule that only suggests. 200 if there is one."""
        rule, is_new = rules.adopt_rule(**validated(RuleConditionsSerializer, request.data))
        return Response(RoutingRuleSerializer(rule).data, 201 if is_new else 200)


class Health(APIView):
    """Check every library in use against its live server, and Seerr's settings if it is connected."""

    permission_classes = [MayClassify]

    @extend_schema(tags=["routing"], responses=RoutingHealthSerializer)
    def get(self, request: Request) -> Response:
        connection = SeerrConnection.objects.first()
        seerr = connection and {"problems": seerr_connection.check_seerr(connection)}
        return Response(RoutingHealthSerializer({"libraries": libraries.check_health(), "seerr": seerr}).data)
