from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.fields import SkipField

from kandev.core.api import Flag, Items, Text, validated
from kandev_queue.payloads import Payload
from kandev_tasks.models import Workspace
from kandev_worktrees.repositories import forge_of_repository, several_in

MOST_CHOICES = 1000


class RepositoryForge(Payload):
    kind = Text(read_only=True)
    url = Text(max_length=500, allow_blank=True, help_text="On the workspace's forge. Blank follows its git remote.")


class WorkspaceRepository(Payload):
    path = Text(max_length=600, trim_whitespace=False, help_text="From the workspace's folder, such as `api`.")
    included = Flag(required=False, help_text="New tasks get a worktree of it.")
    writable = Flag(required=False, help_text="If not, a sandbox has it read-only, and no change to it is merged.")
    forge = RepositoryForge(required=False, allow_null=True, help_text="Where its pull requests are opened.")


@extend_schema_field(WorkspaceRepository(many=True))
class Repositories(Items):
    child = serializers.JSONField()

    def __init__(self) -> None:
        about = "Only for a folder that holds repositories and is none itself. Those not sent stay as they are."
        super().__init__(required=False, max_length=MOST_CHOICES, help_text=about)

    def get_attribute(self, instance: Workspace) -> list[dict[str, Any]]:
        if not (found := several_in(instance)):
            raise SkipField
        return [
            {"path": name, "included": row.is_included, "writable": row.is_writable, "forge": forge_of_repository(row)}
            for name, row in found.items()
        ]

    def to_internal_value(self, data: Any) -> list[dict[str, Any]]:
        return [_as_fields(validated(WorkspaceRepository, item)) for item in super().to_internal_value(data)]


def _as_fields(given: dict[str, Any]) -> dict[str, Any]:
    flags = {f"is_{name}": given[name] for name in ("included", "writable") if name in given}
    address = {"forge_url": given["forge"]["url"] if given["forge"] else ""} if "forge" in given else {}
    return {"path": given["path"], **flags, **address}
