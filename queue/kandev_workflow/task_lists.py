"""Turns a pasted list into tasks."""

from collections.abc import Mapping, Sequence

from kandev.core.errors import Conflict, Invalid
from kandev_tasks.list_parser import LONGEST_TITLE, Item
from kandev_tasks.models import Step, Task, Workspace
from kandev_tasks.workspaces import locked_workspace
from kandev_workflow.sources import Source, open_task_for, read_source
from kandev_workflow.tasks import create_task


def read_sources(workspace: Workspace, items: Sequence[Item]) -> dict[str, Source]:
    """Read the list's issues and pull requests from the forge, by the addresses as they were typed."""
    sources = {}
    for address in dict.fromkeys(item.address for item in items if item.address):
        try:
            sources[address] = read_source(workspace, address)
        except (Conflict, Invalid) as refusal:
            raise Invalid(f"{address[:LONGEST_TITLE]}: {refusal.message}") from None
    return sources


def create_tasks(
    workspace: Workspace, items: Sequence[Item], step: Step, *, chained: bool, sources: Mapping[str, Source] = {}
) -> list[Task]:
    """Create all of the tasks or none, but for sources that have one. If `chained`, each waits for the one before."""
    tasks: list[Task] = []
    with locked_workspace(workspace.pk):
        for item in items:
            before = [tasks[-1].pk] if chained and tasks else []
            source = sources.get(item.address)
            if source and open_task_for(workspace.pk, source.address):
                continue
            title, text = (
                (source.title, source.described(item.description)) if source else (item.title, item.description)
            )
            tasks.append(create_task(workspace, title, text, step, waits_for=before, source=source))
    return tasks
