from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Choice, Flag, Items, Text
from kandev_queue.payloads import Payload
from kandev_tasks.access import task_for


class RunSerializer(Payload):
    state = Choice(["stopped", "starting", "running", "stopping", "failed"])
    command = Text(help_text="That of the last start, or else the workspace's.")
    port = serializers.IntegerField(allow_null=True)
    url = Text(allow_null=True, help_text="Once it listens. It opens only on the server's machine.")
    proxy_url = Text(allow_null=True, help_text="With KANDEV_APP_URL: where members open it from any machine.")
    is_exposed = Flag(help_text="It listens on more than loopback, so the network reaches it with no sign-in.")
    other_ports = Items(child=serializers.IntegerField(), help_text="While it is starting: where it listens instead.")
    exit_code = serializers.IntegerField(allow_null=True)
    message = Text(help_text="Why it could not start, or why Kandev ended it.")
    log = Text(help_text="At most the last 64 KiB.")


# Each method imports `runs`, which start-up does not need.
class RunView(APIView):
    @extend_schema(responses=RunSerializer)
    def get(self, request: Request, task_id: str) -> Response:
        """The state of the task's app."""
        from kandev_programs.runs import report_on

        return Response(RunSerializer(report_on(task_for(request, task_id))).data)

    @extend_schema(request=None, responses={200: RunSerializer, 201: RunSerializer})
    def post(self, request: Request, task_id: str) -> Response:
        """Start the workspace's `run_command` in the task's folder. The answer is 200 if it already runs there.

        Then ask for its state until `url` is set. The refusals are 409 `no_run_command`, `task_archived`,
        `folder_unavailable` while it waits for other tasks, `sandbox_changing`, `too_many_programs` and
        `several_machines`.
        """
        from kandev_programs.runs import start_app

        report, is_new = start_app(task_for(request, task_id), signed_in(request).pk)
        return Response(RunSerializer(report).data, status=201 if is_new else 200)

    @extend_schema(responses={204: None})
    def delete(self, request: Request, task_id: str) -> Response:
        """End the app, and all that it started."""
        from kandev_programs.runs import stop_app

        stop_app(task_for(request, task_id))
        return Response(status=204)
