from rest_framework.request import Request

from kandev.core.api import Text, validated
from kandev_queue.payloads import Payload


class Confirmation(Payload):
    confirm = Text(
        max_length=200, allow_blank=True, default="", help_text="From the 409 `unmerged_work` that named the work."
    )


def confirm_in(request: Request) -> str:
    return str(validated(Confirmation, request.query_params.dict())["confirm"])
