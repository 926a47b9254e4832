"""Workspaces, queues, worktrees and forges."""

import uuid
from datetime import timedelta
from functools import cached_property

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from kandev_network.models import HostUse
from kandev_notifications import models as notifications
from kandev_queue.models import Turn
from kandev_queue.queues import locked_queue
from kandev_recordings.models import Upload
from kandev_runner.permissions import update_permission_state
from kandev_sessions.models import Message, Session
from kandev_workflow.turn_end import finish_turn
from kandev_worktrees.checkpoints.watcher import Watcher
from kandev_worktrees.folders import prepare_folder
from tests.support import audio
from tests.support.queues import LocalSession
from tests.support.recordings import SUBTITLES
from tests.support.repositories import Checkout


def unique():
    return uuid.uuid4().hex


class Scene:
    """A workspace in a plain folder, with a task and a queue."""

    # The optional fields without which the route refuses.
    needs = ()
    # Fields that name a program, a folder or a host. Nothing that is generated ever takes their place.
    pinned = ("command", "env", "setup_command", "test_command", "run_command", "shares", "path", "url")
    pinned += ("allowed_hosts", "setup_hosts", "network", "clone_url")
    clone_url = "no address"

    title = text = content = prompt = q = "Words"
    setup_command = test_command = run_command = "true"
    env, shares, allowed_hosts, setup_hosts, network = {}, [], [], [], "listed"
    position, line, offset, size, cron = 0, 1, 0, 100, "0 3 * * *"
    started_at = "2026-01-01T00:00:00Z"
    client_queue_id = "first"
    name = property(lambda self: unique())

    def __init__(self, world):
        self.world = world
        self.command, self.path, self.url = world.agent_command, str(world.folder), world.radarr.url

    def call(self, method, route, format="json", **body):  # noqa: A002
        response = getattr(self.world.client, method)(f"/api/{route}", body, format=format)
        assert response.status_code < 300, (route, response.content)
        return response.json()

    def post(self, route, **body):
        return self.call("post", route, **body)

    def prepare(self):
        """What the route needs, and no field names."""

    @cached_property
    def agent_id(self):
        return self.post("agents", name=unique(), command=self.command)["id"]

    @cached_property
    def workspace(self):
        return self.post("workspaces", name=unique(), path=self.folder, run_command=self.run_command)

    @cached_property
    def task_id(self):
        return self.post("tasks", workspace_id=self.workspace_id, title="Task")["id"]

    @cached_property
    def session(self):
        return Session.objects.get(pk=self.post(f"tasks/{self.task_id}/sessions", agent_id=self.agent_id)["id"])

    @cached_property
    def entry_id(self):
        fields = {name: getattr(self, name) for name in ("session_incarnation_id", "content", "client_queue_id")}
        return self.post(f"sessions/{self.session_id}/queue", **fields)["id"]

    @cached_property
    def turn(self):
        """One that has been sent. The scene plays the runner."""
        assert self.entry_id
        session = LocalSession(None, self.session)
        session.send()
        return session

    @cached_property
    def attachment_id(self):
        return self.post("attachments", format="multipart", workspace_id=self.workspace_id, file=self.file)[
            "attachment_id"
        ]

    @cached_property
    def schedule_id(self):
        return self.post(f"workspaces/{self.workspace_id}/schedules", name="Nightly", cron=self.cron, title="Task")[
            "id"
        ]

    @cached_property
    def saved_prompt_id(self):
        return self.post("saved-prompts", name=unique(), text=self.text)["id"]

    @cached_property
    def upload_id(self):
        # An account may have only so many.
        Upload.objects.all().delete()
        return self.post("uploads", name="talk.wav", size=10**6)["id"]

    folder = property(lambda self: str(self.world.folder))
    file = property(lambda self: SimpleUploadedFile("talk.vtt", SUBTITLES.encode()))
    body = property(lambda self: audio.encode(audio.tone(1)))
    workspace_id = property(lambda self: self.workspace["id"])
    reviewer_id = property(lambda self: self.agent_id)
    step_id = on_done_id = on_failure_id = property(lambda self: self.workspace["steps"][1]["id"])
    session_id = property(lambda self: self.session.pk)
    session_incarnation_id = property(lambda self: self.session.queue_incarnation_id)


class Prompt(Scene):
    needs = ("content",)


class Queued(Scene):
    def prepare(self):
        assert self.entry_id


class Later(Scene):
    at = property(lambda self: (timezone.now() + timedelta(days=1)).isoformat())


class Permission(Scene):
    option_id = "yes"

    @cached_property
    def message_id(self):
        options = [{"id": "yes", "name": "Allow", "kind": "allow_once"}]
        request = Message(kind="permission", status="pending", data={"options": options}, turn_generation=1)
        with locked_queue(self.turn.identity) as queue:
            queue.record(request)
            update_permission_state(queue)
        return request.pk


class Talked(Scene):
    def prepare(self):
        self.turn.finish()
        # So that the next one to be named is another.
        del self.agent_id


class Planned(Scene):
    turn_generation = 1

    def prepare(self):
        fields = {"session_incarnation_id": self.session_incarnation_id, "plan_mode": True}
        self.entry_id = self.post(f"sessions/{self.session_id}/queue", content=self.content, **fields)["id"]
        generation = self.turn.generation()
        with locked_queue(self.session.identity) as queue:
            finish_turn(queue, generation, Turn.Outcome.COMPLETED, plan_is_open=True)


class Shared(Scene):
    needs = ("path",)


class Refused(Scene):
    @cached_property
    def host(self):
        return HostUse.objects.create(task_id=self.task_id, host="files.example", allowed=False, count=1).host


class Target(Scene):
    def __init__(self, world):
        super().__init__(world)
        self.url = f"{world.receiver.url}/{unique()}"
        # A long run fills the account's twenty places.
        notifications.Target.objects.all().delete()

    @cached_property
    def target_id(self):
        return self.post("notification-targets", url=self.url)["id"]


class Work(Scene):
    """A task in a repository with a remote, whose one turn has changed app.py."""

    # Here it names one of the task's files, and is what is being tried.
    pinned = tuple(set(Scene.pinned) - {"path"})
    comment_id = "first"

    def __init__(self, world):
        super().__init__(world)
        self.path = "app.py"

    @cached_property
    def folder(self):
        return str(self.world.new_repository())

    def prepare(self):
        checkout, watcher = Checkout(prepare_folder(self.task_id).path), Watcher.of(self.session.identity)
        watcher.record(watcher.look_if_needed(), began=self.turn.generation())
        checkout.write({"app.py": f"{unique()}\n"})
        watcher.record(watcher.look(), ended=self.turn.generation())
        watcher.close()
        self.turn.finish()

    @cached_property
    def checkpoint_id(self):
        return self.call("get", f"tasks/{self.task_id}/checkpoints")["checkpoints"][0]["id"]


class Edited(Work):
    """The same, by hand, which is quicker."""

    def prepare(self):
        Checkout(prepare_folder(self.task_id).path).write({"app.py": f"{unique()}\n"})

    @property
    def version(self):
        return self.call("get", f"tasks/{self.task_id}/files/content", path=self.path)["version"]


class Testable(Scene):
    def prepare(self):
        self.post(f"workspaces/{self.workspace_id}/steps", name=unique(), is_test=True)


class Commented(Edited):
    def prepare(self):
        assert self.session
        self.call("put", f"tasks/{self.task_id}/review/{self.comment_id}", path=self.path, line=1, text="Why?")


class Reviewable(Edited):
    needs = ("agent_id",)


class NewWorkspace(Scene):
    needs = ("path",)


class NewTask(Scene):
    needs = ("title",)


class WithForge(Scene):
    needs, kind = ("token",), "github"
    watch_label, watch_step_id, trusted_users, max_rounds = "", None, [], 5

    def __init__(self, world):
        super().__init__(world)
        self.url, self.token = world.forge.url, world.forge.TOKEN

    def prepare(self):
        self.call("put", f"workspaces/{self.workspace_id}/forge", kind=self.kind, url=self.url, token=self.token)


class Issue(WithForge):
    def prepare(self):
        super().prepare()
        self.url += "/issues/1"


class Shippable(Edited, WithForge):
    def prepare(self):
        Edited.prepare(self)
        WithForge.prepare(self)


class Shipped(Shippable):
    needs = ("id",)

    def prepare(self):
        super().prepare()
        assert self.session
        number = self.post(f"tasks/{self.task_id}/pull-request")["number"]
        self.world.forge.review(number, "colleague", "REQUEST_CHANGES", "Add a test")
        self.id = self.post(f"tasks/{self.task_id}/pull-request/refresh")["reviews"][0]["id"]
