"""What the demo starts with. It goes through the same functions as a person's own work, and Shell really runs it."""

import io
import shutil
import subprocess
from pathlib import Path

from kandev.core.accounts import User
from kandev.demo.radarr import CATALOGUE, FOLDERS, SampleRadarr
from kandev_queue.admission import admit
from kandev_queue.prompts import Prompt, Sender
from kandev_recordings.intake.importing import Details, import_file
from kandev_routing.classifying import classify
from kandev_routing.intake import add_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Library, Rule, Server
from kandev_routing.rules import save_rule
from kandev_routing.servers import save_server
from kandev_tasks.models import SHELL, AgentProfile
from kandev_tasks.workspaces import create_workspace
from kandev_workflow.moves import request_move
from kandev_workflow.starting import begin_session
from kandev_workflow.tasks import create_task

FILES = {
    "greet.sh": 'echo "Hi, ${1:-world}"\n',
    "check.sh": 'set -x\n[ "$(sh greet.sh)" = "Hello, world" ]\n',
}

# Title, step, and the prompts for Shell.
TASKS = [
    ("Try an agent of your own", 0, []),
    (
        "Three prompts run in order",
        1,
        [
            f'for second in $(seq 30); do echo "{part}: $second of 30"; sleep 1; done'
            for part in ("Lint", "Test", "Build")
        ],
    ),
    ("A failure holds the queue", 1, ["sh check.sh", "echo 'This waited for you to turn Auto-run back on.'"]),
    ("A change to review and merge", 2, ["echo 'echo \"Hello, ${1:-world}\"' > greet.sh", "sh check.sh"]),
]

MEETING = """WEBVTT

00:00.000 --> 00:06.000
<v Speaker A>This is a sample, made from subtitles, so it has no sound.

00:07.000 --> 00:14.000
<v Speaker B>The greeting still says hi, and the check expects hello.

00:15.000 --> 00:22.000
<v Speaker A>Select those words and queue them on a task.

00:40.000 --> 00:47.000
<v Speaker B>Then upload a recording of your own. It is transcribed on this machine.
"""


def add_samples(user: User, folder: Path) -> None:
    _add_tasks(user, folder)
    import_file(user, io.BytesIO(MEETING.encode()), "sample.vtt", Details(title="Sample: a short meeting"))
    _add_requests(user)


def _add_tasks(user: User, folder: Path) -> None:
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    if shutil.which("git"):
        settings = {"user.name": "Kandev demo", "user.email": "demo@localhost", "commit.gpgsign": "false"}
        configure = [["config", *setting] for setting in settings.items()]
        for arguments in (["init"], *configure, ["add", "."], ["commit", "--no-verify", "--message=Add the sample"]):
            subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
    workspace = create_workspace(user, name="Sample project", path=str(folder))
    steps, sender = list(workspace.steps.all()), Sender.person(user)
    for title, step, prompts in TASKS:
        task = create_task(workspace, f"Sample: {title}")
        if prompts:
            request_move(task.pk, steps[step].pk, sender)
            session = begin_session(user, task, AgentProfile.objects.get(pk=SHELL))
            for prompt in prompts:
                admit(session.identity, Prompt(sender, prompt))


def _add_requests(user: User) -> None:
    """One is routed. The rest wait with a rule's suggestion or a learned one, and the last will need Monitor."""
    server = save_server(
        Server(), name="Sample: not a real Radarr", kind="radarr", url=SampleRadarr().url, api_key="any"
    )
    common = {"media_type": "movie", "server": server, "quality_profile_id": 1}
    _, silent, _ = (
        save_library(Library(), name=f"Sample: {name}", root_folder_path=path, **common)
        for name, path in FOLDERS.items()
    )
    save_rule(Rule(), name="Sample: before 1929", library=silent, year_to=1928)
    requests = [
        add_request(media_type="movie", title=film["title"], year=film["year"], tmdb_id=film["tmdbId"])
        for film in CATALOGUE[:6]
    ]
    classify(requests[0].pk, silent.pk, by=user)
