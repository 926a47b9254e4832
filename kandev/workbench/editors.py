"""Links that open a task's folder in a desktop editor, on the browser's own machine or over SSH."""

import re
from urllib.parse import quote

from django.http import HttpRequest
from django.http.request import split_domain_port

from kandev_tasks.models import Task
from kandev_worktrees.lookups import find_worktree
from kandev_worktrees.models import Worktree

# A cookie, since the same account may sit at the server on one machine and not on another.
HOST_COOKIE = "kandev_ssh_host"
# It cannot begin like one of ssh's options.
HOST = re.compile(r"\A(\w[\w.-]*@)?\w[\w.-]*(:\d{1,5})?\Z", re.ASCII)
# Each editor's link to a local folder, and to one over SSH.
EDITORS = {
    "VS Code": ("vscode://file{path}/", "vscode://vscode-remote/ssh-remote+{host}{path}"),
    "Cursor": ("cursor://file{path}/", "cursor://vscode-remote/ssh-remote+{host}{path}"),
    "Zed": ("zed://file{path}", "zed://ssh/{host}{path}"),
}


def ssh_host(request: HttpRequest) -> str:
    """Return the host that this browser chose, else the server's name if it is another machine, else ""."""
    chosen: str | None = request.get_signed_cookie(HOST_COOKIE, None)
    if chosen is not None:
        return chosen
    name = split_domain_port(request.get_host())[0]
    is_here = name.rpartition(".")[2] == "localhost" or name.startswith("127.")
    return name if HOST.match(name) and not is_here else ""


def folder_on_disk(task: Task) -> str:
    """Return the folder in which the task's agents work, or "" while there is none."""
    worktree = find_worktree(task.pk)
    if worktree and worktree.stage == Worktree.Stage.IN_PLACE:
        return task.workspace.path
    return worktree.top if worktree and worktree.is_on_disk else ""


def editor_links(path: str, host: str) -> dict[str, str]:
    return {name: links[bool(host)].format(path=quote(path), host=host) for name, links in EDITORS.items()}
