"""Real rows, files and servers for each route of the API, so that a request to it can succeed.

A scene's attributes are named as the fields that they fill in. Each is made when it is first named.
"""

import re

from tests.support.scenes import recordings, routing, tasks

# The first pattern that is found in "METHOD /path" decides.
SCENES = {
    "/webhook/request": routing.Webhook,
    "/routing/seerr": routing.Seerr,
    "/queue/tasks/.*/restore": routing.Cancelled,
    "/refile": routing.Misfiled,
    "/routing/|/queue/tasks": routing.Routing,
    "/notification-targets": tasks.Target,
    "/agents/.*/share": tasks.Shared,
    "/network": tasks.Refused,
    "POST /api/workspaces$": tasks.NewWorkspace,
    "POST /api/tasks$": tasks.NewTask,
    "/issue": tasks.Issue,
    "/forge": tasks.WithForge,
    "POST .*/pull-request$": tasks.Shippable,
    "/pull-request": tasks.Shipped,
    "/checkpoints": tasks.Work,
    "/reviews": tasks.Reviewable,
    "/review|/comments": tasks.Commented,
    "/tasks/.*/(base|changes|files|merge|push|update-from-base)": tasks.Edited,
    "/approve$": tasks.Edited,
    "/attempts": tasks.Edited,
    "/run-tests": tasks.Testable,
    "/hand-over": tasks.Talked,
    "/approve-plan": tasks.Planned,
    "/permissions": tasks.Permission,
    "/resume-at": tasks.Later,
    "/receipt": tasks.Queued,
    "POST .*/queue$": tasks.Prompt,
    "/sessions/.*/(queue|messages|make-current|options|prompts)": tasks.Scene,
    "/minutes": recordings.Minutes,
    "/import": recordings.Import,
    "/tracks/.*/merge": recordings.Voices,
    "(PUT|PATCH) .*/audio|/close": recordings.Open,
    "/audio|/tracks|/requeue": recordings.Heard,
    "/api/sessions": recordings.Recording,
    "": tasks.Scene,
}
# What `{id}` stands for, by the word before it.
IDS = {
    "agents": "agent_id",
    "notification-targets": "target_id",
    "saved-prompts": "saved_prompt_id",
    "workspaces": "workspace_id",
    "api/tasks": "task_id",
    "queue/tasks": "media_request_id",
    "history": "history_id",
    "libraries": "library_id",
    "rules": "rule_id",
    "servers": "server_id",
}


def scene_for(label, world):
    scene = next(kind for pattern, kind in SCENES.items() if re.search(pattern, label))(world)
    scene.prepare()
    return scene
