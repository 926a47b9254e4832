from typing import Any

from kandev.core.api import Items
from kandev_queue.payloads import Id, Payload
from kandev_tasks.access import agent_of
from kandev_workflow.task_start import Choice


class AttemptChoice(Payload):
    agent_id = Id(help_text="Any agent but Shell.")
    model = Id(default="", allow_blank=True, help_text="By default, the agent's own.")
    effort = Id(default="", allow_blank=True, help_text="The reasoning effort, in the agent's own terms.")


class ShownAttempts(Payload):
    attempt_ids = Items(child=Id(), max_length=100, required=False, help_text="Refuse if any other attempt is open.")


def choice_of(fields: dict[str, Any]) -> Choice:
    return Choice(agent_of(fields["agent_id"]), fields["model"], fields["effort"])
