from typing import Any

from django.db import migrations


def copy_offers(apps: Any, schema_editor: Any) -> None:
    """An agent that has not started since offers were first saved has what it offered only in its sessions."""
    offers, contexts = (apps.get_model("kandev_runner", name).objects for name in ("Offer", "AgentContext"))
    lacking = contexts.exclude(session__agent=None).exclude(session__agent__in=offers.values("agent"))
    found = lacking.order_by("session__started_at").values(
        "session__agent", "models_offered", "has_plan_mode", "default_model"
    )
    for agent_id, latest in {row.pop("session__agent"): row for row in found}.items():
        offers.create(agent_id=agent_id, **latest)


class Migration(migrations.Migration):
    dependencies = [("kandev_runner", "0002_offers")]

    operations = [migrations.RunPython(copy_offers, migrations.RunPython.noop)]
