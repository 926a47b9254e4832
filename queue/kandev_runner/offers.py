"""What an agent offers, kept from its last start, so that the pages can list it before the next one."""

from typing import Any

from django.db import transaction

from kandev_runner.models import Offer
from kandev_tasks.models import AgentProfile


@transaction.atomic
def save_offer(agent_id: str, workspace_id: str | None, offered: dict[str, Any]) -> None:
    """Store an agent's offer. It names a model's efforts only while it uses that model, so keep those of the others."""
    # A profile may be deleted while its test runs.
    if not AgentProfile.objects.filter(pk=agent_id).exists():
        return
    offer, _new = Offer.objects.select_for_update().get_or_create(agent_id=agent_id, workspace_id=workspace_id)
    for name, value in (offered | {"efforts": offer.efforts | offered["efforts"]}).items():
        setattr(offer, name, value)
    offer.save()


def offer_of(agent: AgentProfile, workspace_id: str | None = None) -> Offer:
    """Return the agent's best known offer, for reading only.

    Another workspace's stands in for a missing one, except for its commands, which may be private.
    """
    known = list(Offer.objects.filter(agent=agent).order_by("-saved_at"))
    near = [offer for offer in known if offer.workspace_id in (workspace_id, None)]
    offer = next(iter(near if workspace_id and near else known), None) or Offer()
    own = [each for each in near if each.workspace_id] or near
    offer.commands = own[0].commands if own else []
    offer.efforts = {model: levels for each in reversed(known) for model, levels in each.efforts.items()}
    if agent.model in [model["id"] for model in offer.models_offered]:
        offer.default_model = agent.model
    return offer
