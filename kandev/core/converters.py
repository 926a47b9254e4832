from django.urls import register_converter
from django.urls.converters import StringConverter

ID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"


class IdConverter(StringConverter):
    """`<id:name>` in a route. Other text, such as NUL, is a 404 before it reaches a query."""

    regex = ID_PATTERN


register_converter(IdConverter, "id")
