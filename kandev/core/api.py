"""The REST conventions: strict fields, one error shape, one page shape."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.utils.translation import gettext as _
from rest_framework import exceptions, pagination, parsers, permissions, serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.validators import ProhibitSurrogateCharactersValidator

from kandev.core.errors import Forbidden, Invalid, NotFound, Refusal, TooLarge
from kandev.core.outages import log_outage
from kandev.core.text import UNSTORABLE, storable


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat()


class _NoSurrogates(ProhibitSurrogateCharactersValidator):
    """DRF's own loops over every character in Python."""

    def __call__(self, value: Any) -> None:
        if UNSTORABLE.search(value):
            super().__call__(value)


class Text(serializers.CharField):
    """A JSON string and nothing else. DRF's own field takes numbers too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        slow = ProhibitSurrogateCharactersValidator
        self.validators = [_NoSurrogates() if isinstance(each, slow) else each for each in self.validators]

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        # Before the validators, which read every character.
        if self.max_length is not None and len(data) > self.max_length:
            self.fail("max_length", max_length=self.max_length)
        return super().to_internal_value(data)


class Whole(serializers.IntegerField):
    """A JSON integer that is not negative and fits a column. DRF's own field takes "7" too."""

    def __init__(self, *, min_value: int = 0, max_value: int = 2**31 - 1, **options: Any) -> None:
        super().__init__(min_value=min_value, max_value=max_value, **options)

    def to_internal_value(self, data: Any) -> int:
        if type(data) is not int:
            self.fail("invalid")
        return data


class Items(serializers.ListField):
    """Refuses a list that is too long before looking at its items."""

    def to_internal_value(self, data: Any) -> list[Any]:
        if isinstance(data, list) and self.max_length is not None and len(data) > self.max_length:
            self.fail("max_length", max_length=self.max_length)
        return super().to_internal_value(data)


class Flag(serializers.BooleanField):
    """JSON true or false. DRF's own field takes "yes" and 1 too."""

    def to_internal_value(self, data: Any) -> bool:
        if not isinstance(data, bool):
            self.fail("invalid", input=data)
        return data


class Time(serializers.DateTimeField):
    """Ends in +00:00, where DRF's own field writes Z."""

    def to_representation(self, value: datetime) -> str:
        return iso(value)


class Choice(serializers.ChoiceField):
    """Names the choices, where DRF's own field repeats what was sent."""

    def to_internal_value(self, data: Any) -> Any:
        if not isinstance(data, str) or data not in self.choices:
            raise serializers.ValidationError(_("Must be one of: %s.") % ", ".join(self.choices))
        return data


class IsAdmin(permissions.BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        return bool(request.user.is_superuser)


class IsAdminOrReading(permissions.IsAuthenticated):
    def has_permission(self, request: Request, view: Any) -> bool:
        allowed = request.method in permissions.SAFE_METHODS or request.user.is_superuser
        return super().has_permission(request, view) and allowed


def parse_json(data: str | bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        raise Refusal(_("This is not valid JSON, or it is nested too deeply.")) from None


class BoundedJSONParser(parsers.JSONParser):
    def parse(self, stream: IO[Any], media_type: str | None = None, parser_context: Any = None) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        body = stream.read(limit + 1)
        if len(body) > limit:
            raise TooLarge(_("A JSON body may be at most %d MiB.") % (limit // 2**20))
        return parse_json(body)


class PageQuery(serializers.Serializer[Any]):
    limit = serializers.IntegerField(min_value=1, max_value=100, default=20)
    offset = serializers.IntegerField(min_value=0, max_value=2**31, default=0)


class Page(pagination.LimitOffsetPagination):
    """`{KEY: [...], total, limit, offset}`. Make one with `page_of`."""

    key: str

    def get_limit(self, request: Request) -> int:
        return int(validated(PageQuery, request.query_params)["limit"])

    def get_offset(self, request: Request) -> int:
        return int(validated(PageQuery, request.query_params)["offset"])

    def get_paginated_response(self, data: Any) -> Response:
        return Response({self.key: data, "total": self.count, "limit": self.limit, "offset": self.offset})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        numbers = {name: {"type": "integer"} for name in ("total", "limit", "offset")}
        return {"type": "object", "properties": {self.key: schema, **numbers}}


def page_of(key: str) -> type[Page]:
    return type("Page", (Page,), {"key": key})


def validated(serializer: type[serializers.Serializer[Any]], data: Any, *, partial: bool = False) -> dict[str, Any]:
    checked = serializer(data=data, partial=partial)
    checked.is_valid(raise_exception=True)
    return dict(checked.validated_data)


def as_invalid(error: exceptions.ValidationError) -> Invalid:
    """Convert a validation error's first problem to an `Invalid`, as "field: reason"."""
    return Invalid(next(_problems(error.detail, "")))


def _problems(detail: Any, field: str) -> Iterator[str]:
    if isinstance(detail, Mapping):
        for key, inner in detail.items():
            # Only the outermost key is surely a field's name: inner ones may be the caller's own text.
            yield from _problems(inner, field or ("" if key == "non_field_errors" else str(key)))
    elif isinstance(detail, list):
        for inner in detail:
            yield from _problems(inner, field)
    else:
        yield f"{field}: {detail}" if field else str(detail)


def handle_exception(error: Exception, context: Any) -> Response | None:
    match error:
        case Refusal():
            refusal = error
        case exceptions.ValidationError():
            refusal = as_invalid(error)
        case Http404() | exceptions.NotFound():
            refusal = NotFound()
        case PermissionDenied():
            refusal = Forbidden()
        case exceptions.APIException():
            return _stock_error(error)
        case _ if outage := log_outage(error):
            refusal = outage
        case _:
            return None
    # A library's message may quote what was sent, and half of a surrogate pair cannot be encoded.
    text = storable(str(refusal.message))
    return Response({**refusal.details, "error": text, "code": refusal.code}, status=refusal.status)


def _stock_error(error: exceptions.APIException) -> Response:
    # DRF's own texts for 400, 405 and 415 repeat the request.
    code, text = {
        401: ("UNAUTHORIZED", _("Sign in, or send a valid token as “Authorization: Bearer TOKEN”.")),
        403: (Forbidden.code, str(error.detail)),
        405: ("METHOD_NOT_ALLOWED", _("This route does not take that method.")),
        415: ("UNSUPPORTED_MEDIA_TYPE", _("This route does not take that Content-Type.")),
    }.get(error.status_code, (Refusal.code, str(Refusal.message)))
    headers = {"WWW-Authenticate": "Bearer"} if error.status_code == 401 else None
    return Response({"error": text, "code": code}, status=error.status_code, headers=headers)
