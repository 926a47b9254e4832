"""The base class of REST resources. It cannot be in `api`, which DRF's own views import as they load."""

from typing import Any

from rest_framework import viewsets

from kandev.core.converters import ID_PATTERN


class Resource(viewsets.ModelViewSet[Any]):
    """Lists, reads, creates, patches and deletes rows that have a text id."""

    http_method_names = ["get", "head", "post", "patch", "delete"]
    lookup_value_regex = ID_PATTERN
