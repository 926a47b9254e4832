from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from kandev.core.accounts import signed_in
from kandev.core.api import Flag, Items, Text, validated
from kandev.core.errors import Forbidden
from kandev_execution.network.hosts import MAX_HOSTS
from kandev_network.models import HostUse
from kandev_network.refusals import allow_host
from kandev_queue.payloads import Payload
from kandev_tasks.access import task_for
from kandev_tasks.models import Task


class Hosts(Items):
    """A list of hosts, as workspaces and profiles take it."""

    def __init__(self, help_text: str) -> None:
        super().__init__(child=Text(max_length=2000), max_length=MAX_HOSTS, required=False, help_text=help_text)


class HostSerializer(Payload):
    host = Text(max_length=260, help_text="With its port, unless that is 80 or 443.")


class HostUseSerializer(HostSerializer):
    allowed = Flag(help_text="Its last connection was, or an admin has allowed it since.")
    count = serializers.IntegerField(help_text="How many connections were asked for.")


class NetworkSerializer(Payload):
    hosts = HostUseSerializer(many=True)


class NetworkView(APIView):
    @extend_schema(responses=NetworkSerializer)
    def get(self, request: Request, task_id: str) -> Response:
        """The first 1,000 hosts that the task's sandbox has asked for."""
        return _hosts_of(task_for(request, task_id))

    @extend_schema(request=HostSerializer, responses=NetworkSerializer)
    def post(self, request: Request, task_id: str) -> Response:
        """Add one of those hosts to the workspace's `allowed_hosts`. For admins."""
        task = task_for(request, task_id)
        if not signed_in(request).is_superuser:
            raise Forbidden
        allow_host(task, **validated(HostSerializer, request.data))
        return _hosts_of(task)


def _hosts_of(task: Task) -> Response:
    return Response(NetworkSerializer({"hosts": HostUse.objects.filter(task=task)}).data)
