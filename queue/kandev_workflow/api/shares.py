"""The paths that a workspace or a profile shares with its sandboxes, as the API takes them."""

from typing import Any

from rest_framework import serializers

from kandev.core.api import Flag, Items, Text
from kandev_execution.shares import MAX_SHARES


class ShareSerializer(serializers.Serializer[Any]):
    path = Text(max_length=4096)
    writable = Flag(default=False)


class Shares(Items):
    def __init__(self) -> None:
        super().__init__(child=ShareSerializer(), max_length=MAX_SHARES, required=False)
