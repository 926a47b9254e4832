"""Adds links to a task's other pull requests to the description of each."""

import re

from kandev_forges.clients.interface import Client, Pull
from kandev_forges.models import PullRequest

START, END = "<!-- kandev links -->", "<!-- end of kandev links -->"
LINKS = re.compile(f"{START}.*?{END}", re.DOTALL)


def write_links(client: Client, row: PullRequest, pull: Pull) -> None:
    """Edit the description unless it has them. Each reading calls this, so a kill only delays it."""
    others = PullRequest.objects.filter(task=row.task_id).exclude(pk=row.pk).exclude(url="")
    urls = list(others.values_list("url", flat=True)) if row.prefix else []
    old = LINKS.search(pull.body)
    if not urls or (old and {*urls} <= {*old[0].split()}):
        return
    links = "\n".join([START, "This change goes together with:", "", *(f"- {url}" for url in urls), "", END])
    client.update_description(pull.number, pull.body.replace(old[0], links) if old else f"{pull.body}\n\n{links}")
