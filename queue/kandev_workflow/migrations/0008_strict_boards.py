from typing import Any

from django.db import migrations
from django.db.models import F, Q

TEMPLATE_PROMPT = "{{title}}\n\n{{description}}"
# Steps are named in the language of whoever made the board.
IMPLEMENT = ["Implement", "Implementar", "实现", "實作", "實現"]
DONE = ["Done", "Concluído", "已完成"]


def make_template_boards_strict(apps: Any, schema_editor: Any) -> None:
    """A board with either switch on has been set by somebody who knew of both, so it stays as it is."""
    steps = apps.get_model("kandev_tasks", "Step").objects
    implementing = steps.filter(
        Q(name__in=IMPLEMENT) | Q(prompt=TEMPLATE_PROMPT),
        agent__isnull=False,
        requires_changes=False,
        on_done__agent="shell",
        on_done__on_failure=F("pk"),
        on_done__retests=False,
    ).exclude(agent="shell")
    for implement_id, test_id in list(implementing.values_list("pk", "on_done")):
        steps.filter(pk=implement_id).update(requires_changes=True)
        steps.filter(pk=test_id).update(is_test=True, retests=True)


def mark_done_steps(apps: Any, schema_editor: Any) -> None:
    steps = apps.get_model("kandev_tasks", "Step").objects
    marked = steps.filter(is_done=True).values("workspace")
    steps.filter(name__in=DONE).exclude(workspace__in=marked).update(is_done=True)


def link_merging_steps(apps: Any, schema_editor: Any) -> None:
    """For tasks that are being tested again before their merge."""
    for task in apps.get_model("kandev_tasks", "Task").objects.filter(merge_due=True, step__merges_on_entry=False):
        sent_by = task.step_changes.order_by("generation").values_list("from_step", flat=True).last()
        task.merging_step = task.workspace.steps.filter(name=sent_by, merges_on_entry=True).first()
        task.save(update_fields=["merging_step"])


class Migration(migrations.Migration):
    dependencies = [
        ("kandev_tasks", "0012_task_merging_step"),
        ("kandev_workflow", "0007_shipping"),
    ]

    operations = [
        migrations.RunPython(make_template_boards_strict, migrations.RunPython.noop),
        migrations.RunPython(mark_done_steps, migrations.RunPython.noop),
        migrations.RunPython(link_merging_steps, migrations.RunPython.noop),
    ]
