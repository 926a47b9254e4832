from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Text, validated
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.payloads import Payload
from kandev_queue.prompts import Sender
from kandev_tasks.access import task_for
from kandev_workflow.approvals import approve, merge_at_once, withdraw_approval
from kandev_workflow.landings import places
from kandev_workflow.retests import run_tests
from kandev_worktrees.api.changes import PastMerge
from kandev_worktrees.changes import first_base_with_work
from kandev_worktrees.lookups import worktrees_on_disk
from kandev_worktrees.remotes import fetch_and_count_behind


class WhatToMerge(Payload):
    squash = Flag(default=False, help_text="The base gets one commit, with the message.")
    message = Text(max_length=MAX_LONG_TEXT, allow_blank=True, default="", help_text="By default, the task's title.")
    state = Text(max_length=200, default="", help_text="From changes. If it differs, the answer is `changes_moved`.")


class ApprovalRequest(WhatToMerge):
    unseen = Flag(
        default=False,
        help_text="Nobody has opened its diff, as when many are approved at once. Work that broke off is refused, "
        "and a file that looks like a secret stops it.",
    )


class Approval(Payload):
    base_branch = Text()
    place = serializers.IntegerField(allow_null=True, help_text="From 1. Null if it has left the line already.")


class MergeRequest(WhatToMerge):
    untested = Flag(default=False, help_text="Merge although no test has passed on what would land.")


class MergeResult(Payload):
    base_branch = Text()
    commit = Text()
    merges = PastMerge(many=True, required=False, help_text="Each changed repository's, if the task has several.")
    behind_remote = serializers.IntegerField(required=False, help_text="If the base lacks commits of its remote.")


class TestRun(Payload):
    step_id = Text(help_text="The test step that the task is now in.")


class ApprovalView(APIView):
    @extend_schema(request=ApprovalRequest, responses={202: Approval})
    def post(self, request: Request, task_id: str) -> Response:
        """Put the task in line for its base. In its turn it takes in the base, is tested, and is merged."""
        task, fields = task_for(request, task_id), validated(ApprovalRequest, request.data)
        base = first_base_with_work(task)
        approve(task, signed_in(request), **fields)
        return Response({"base_branch": base, "place": places([task.pk]).get(task.pk)}, status=202)

    @extend_schema(request=None, responses={204: None})
    def delete(self, request: Request, task_id: str) -> Response:
        """Take the task out of the merge line."""
        withdraw_approval(task_for(request, task_id).pk)
        return Response(status=204)


class MergeView(APIView):
    @extend_schema(request=MergeRequest, responses=MergeResult)
    def post(self, request: Request, task_id: str) -> Response:
        """Commit what is uncommitted, and merge into the base at once.

        The refusals are `changes_moved`, `not_tested` if the board has a test step and no test has passed on what would
        land, `merge_conflict`, `base_not_clean` if the base's checkout has uncommitted changes to the same files,
        `cannot_merge`, `hook_refused`, `worktree_missing` and `git_failed`.
        """
        task, fields = task_for(request, task_id), validated(MergeRequest, request.data)
        worktrees, merged = worktrees_on_disk(task), merge_at_once(task, signed_in(request), **fields)
        several = {merge.prefix: merge for merge in merged if merge.prefix}
        behind = sum(fetch_and_count_behind(each) or 0 for each in worktrees if each.prefix in {"", *several})
        more = {"behind_remote": behind, "merges": list(several.values())}
        answer = {"base_branch": merged[0].base_branch, "commit": merged[0].commit}
        return Response(MergeResult(answer | {name: value for name, value in more.items() if value}).data)


class RunTestsView(APIView):
    @extend_schema(request=None, responses={202: TestRun})
    def post(self, request: Request, task_id: str) -> Response:
        """Send the task through the board's test step."""
        step = run_tests(task_for(request, task_id).pk, Sender.person(signed_in(request)))
        return Response({"step_id": step.pk}, status=202)
