from typing import Any

from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.api import Flag, Items, Text, validated
from kandev.core.errors import Forbidden
from kandev_files.contents import File, list_folder, read_file
from kandev_files.edits import save_file, why_read_only
from kandev_files.roots import root_of
from kandev_files.search import find_files, is_ignored
from kandev_git.diffs import MAX_BYTES
from kandev_queue.payloads import Id, Payload
from kandev_tasks.access import task_for
from kandev_worktrees.api.changes import FileQuery


class FolderQuery(Payload):
    path = Text(max_length=4096, trim_whitespace=False, allow_blank=True, default="", help_text="By default, the top.")


class FolderEntry(Payload):
    name = Text()
    path = Text()
    kind = Text(help_text="folder, file, or other for what cannot be opened.")
    size = serializers.IntegerField(allow_null=True)


class FolderListing(Payload):
    path = Text()
    entries = FolderEntry(many=True, help_text="The first 2,000, with folders first.")
    total = serializers.IntegerField()


class NameQuery(Payload):
    q = Text(max_length=200, allow_blank=True, default="", help_text="Words that the path has, in any case.")
    limit = serializers.IntegerField(min_value=1, max_value=100, default=20)


class FoundFiles(Payload):
    paths = Items(child=Text(), help_text="Best first.")
    more = Flag()


class FileContent(Payload):
    path = Text()
    text = Text(help_text="Without its byte order mark.")
    size = serializers.IntegerField()
    version = Text(help_text="To pass with an edit.")
    cannot_edit = Text(help_text="Why not. Blank if it can be edited.")


class FileEdit(FileQuery):
    text = Text(max_length=MAX_BYTES, allow_blank=True, trim_whitespace=False)
    version = Id(help_text="Of the file that was edited. If it differs, the answer is `file_changed`.")


def _content(path: str, file: File, reason: str = "") -> dict[str, Any]:
    return {"path": path, "text": file.text, "size": len(file.content), "version": file.version, "cannot_edit": reason}


class FolderView(APIView):
    @extend_schema(parameters=[FolderQuery], responses=FolderListing)
    def get(self, request: Request, task_id: str) -> Response:
        """List one folder of the task's files."""
        task, query = task_for(request, task_id), validated(FolderQuery, request.query_params.dict())
        return Response(FolderListing(list_folder(root_of(task), query["path"])).data)


class SearchView(APIView):
    @extend_schema(parameters=[NameQuery], responses=FoundFiles)
    def get(self, request: Request, task_id: str) -> Response:
        """Find files by name. Those that git ignores are left out."""
        task, query = task_for(request, task_id), validated(NameQuery, request.query_params.dict())
        return Response(FoundFiles(find_files(task, query["q"], query["limit"])).data)


class ContentView(APIView):
    @extend_schema(parameters=[FileQuery], responses=FileContent)
    def get(self, request: Request, task_id: str) -> Response:
        """Read a text file of up to 1 MiB. A token with a scope cannot read one that git ignores.

        The refusals are 404 `no_such_file` and `outside_folder`, and 409 `binary_file`, `file_too_large`, `not_a_file`,
        `file_unavailable`, `no_worktree` and `worktree_missing`.
        """
        task, path = task_for(request, task_id), validated(FileQuery, request.query_params.dict())["path"]
        root = root_of(task)
        # Secrets are kept in such files, and a token with a scope has no shell with which to read them anyway.
        if getattr(request.auth, "scope", "") and is_ignored(root, root.resolve(path)):
            raise Forbidden(_("A token with a scope cannot read files that git ignores. Use one that has no scope."))
        file = read_file(root, path)
        return Response(_content(path, file, why_read_only(task, root, file)))

    @extend_schema(request=FileEdit, responses=FileContent)
    def put(self, request: Request, task_id: str) -> Response:
        """Replace the text of a file that exists. It keeps its line endings, its byte order mark and its mode.

        Repeating it is safe. The refusals are those of reading it, and 409 `file_changed` and `cannot_edit`.
        """
        task, fields = task_for(request, task_id), validated(FileEdit, request.data)
        return Response(_content(fields["path"], save_file(task, fields["path"], fields["text"], fields["version"])))
