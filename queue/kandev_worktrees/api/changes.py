from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import Flag, Items, Text, Time, validated
from kandev_git.diffs import MAX_LINES
from kandev_queue.payloads import Id, Payload
from kandev_tasks.access import task_for
from kandev_worktrees.changes import merges_of
from kandev_worktrees.checkpoints.records import chosen_changes
from kandev_worktrees.diff_status import diff_status_of, refresh_diff_status


class ChangedFile(serializers.Serializer[Any]):
    path = Text(source="name")
    old_path = Text(source="old_name")
    status = Text(help_text="added, modified, deleted or renamed")
    added = serializers.IntegerField(allow_null=True)
    removed = serializers.IntegerField(allow_null=True)
    size = serializers.IntegerField()
    hidden = Text(allow_null=True, help_text="Why it has no patch: binary or too_large.")


class TestResult(Payload):
    passed = Flag()
    state = Text(help_text="That of the files when the test ended.")


class InRepository(Payload):
    """Leaves `repository` out for a task that has only one."""

    repository = Text(required=False, source="prefix", help_text="Its path, if the task has several.")

    def to_representation(self, instance: Any) -> Any:
        answer = super().to_representation(instance)
        name = answer.pop("repository", "").removesuffix("/")
        return answer | {"repository": name} if name else answer


class TaskRepository(Payload):
    path = Text(source="name")
    base_branch = Text()
    writable = Flag(source="is_writable")


class PastMerge(InRepository):
    id = Text()
    base_branch = Text()
    commit = Text()
    merged_at = Time()


class ChangedFiles(serializers.Serializer[Any]):
    folder = Text()
    branch = Text(source="worktree.branch", allow_null=True)
    base_branch = Text(source="worktree.base_branch", allow_null=True)
    files = ChangedFile(many=True, help_text="The first 500.")
    total = serializers.IntegerField(source="file_count")
    history_only = Items(child=Text(), help_text="Committed, then removed or put back. Only a squash leaves them out.")
    state = Text(help_text="A digest of the task's files and of `history_only`, to pass to merge.")


class FilesWithStatus(ChangedFiles):
    """The diff status is left out for a checkpoint or a merge."""

    test = TestResult(allow_null=True, required=False, help_text="From the last step marked `is_test`.")
    behind = serializers.IntegerField(required=False, help_text="How many of the base's commits the task lacks.")
    conflicts = Items(child=Text(), required=False, help_text="The first 20 files in which a merge would conflict.")
    merges = PastMerge(many=True, required=False)
    repositories = TaskRepository(many=True, required=False, help_text="Only if the task's folder holds several.")


class DiffQuery(Payload):
    checkpoint = Id(default="", help_text="Give what this checkpoint's turn changed.")
    merge = Id(default="", help_text="Give what this merge brought.")


class FileQuery(Payload):
    path = Text(max_length=4096, trim_whitespace=False)


class PatchQuery(DiffQuery, FileQuery):
    context = serializers.IntegerField(min_value=0, max_value=MAX_LINES, default=3)  # type: ignore[assignment]


class FilePatch(Payload):
    patch = Text()


class ChangesView(APIView):
    @extend_schema(parameters=[DiffQuery], responses=FilesWithStatus)
    def get(self, request: Request, task_id: str) -> Response:
        """List the task's changed files, committed or not."""
        task, query = task_for(request, task_id), validated(DiffQuery, request.query_params.dict())
        status = diff_status_of(task)
        with chosen_changes(task, **query) as changes:
            answer = dict(ChangedFiles(changes).data)
            if several := [part.worktree for part in changes.parts if part.worktree and part.prefix]:
                answer["repositories"] = TaskRepository(several, many=True).data
            if changes.is_current:
                status = refresh_diff_status(status, changes)
                test = (
                    None if status.test_passed is None else {"passed": status.test_passed, "state": status.test_state}
                )
                answer |= {"test": test, "behind": status.behind, "conflicts": status.conflicts}
                answer["merges"] = PastMerge(merges_of(task), many=True).data
        return Response(answer)


class PatchView(APIView):
    @extend_schema(parameters=[PatchQuery], responses=FilePatch)
    def get(self, request: Request, task_id: str) -> Response:
        """Get one file's unified diff."""
        task, query = task_for(request, task_id), validated(PatchQuery, request.query_params.dict())
        with chosen_changes(task, query["checkpoint"], query["merge"]) as changes:
            return Response({"patch": changes.patch(changes.find(query["path"]), query["context"])})
