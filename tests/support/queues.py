"""Queues in the test's own process, with real commits. The test plays the runner."""

from contextlib import contextmanager
from dataclasses import asdict

from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from kandev.core import wakeups
from kandev_queue.actions import perform
from kandev_queue.attachments import stage
from kandev_queue.models import Turn
from kandev_queue.policy import save_settings
from kandev_queue.queues import locked_queue
from kandev_queue.turns import mark_sent
from kandev_sessions.models import Message
from kandev_tasks.models import AgentProfile
from kandev_workflow.removal import delete_session
from kandev_workflow.sessions import start_session
from kandev_workflow.tasks import create_task
from kandev_workflow.turn_end import abandon_turn, finish_turn
from kandev_workflow.workspaces import create_workspace


class LocalProject:
    """A workspace in the test's own process, with Auto-merge off across the install. `Project` is one on a server."""

    def __init__(self, user, folder, members=()):
        self.user = user
        self.workspace = create_workspace(user, name="Work", path=str(folder), members=members)
        self.agent = AgentProfile.objects.create(name="Agent", command=["never-started"])
        save_settings(auto_merge_enabled=False)

    def task(self, title="Task"):
        return create_task(self.workspace, title)

    def session(self, task_id=None, agent=None, session_id=""):
        return LocalSession(self, start_session(task_id or self.task().pk, agent or self.agent, session_id))

    def busy_session(self, *waiting):
        """Its turn has been sent, with the text "running"."""
        session = self.session()
        session.add("running")
        session.send()
        for content in waiting:
            session.add(content)
        return session

    def paused_session(self, *waiting):
        session = self.session()
        session.do("auto_run.set", enabled=False)
        for content in waiting:
            session.add(content)
        return session

    def stage(self, name="notes.txt", content=b"notes", owner=None):
        attachment = stage(owner or self.user, self.workspace, SimpleUploadedFile(name, content))
        return {"attachment_id": attachment.pk}


class LocalSession:
    """One incarnation of one session's queue."""

    def __init__(self, local, session):
        self.local, self.identity, self.agent = local, session.identity, session.agent

    def do(self, name, by=None, **payload):
        action = "agent.cancel" if name == "stop" else f"message.queue.{name}"
        return perform(by or self.local.user, action, asdict(self.identity) | payload)

    def add(self, content, **payload):
        return self.do("add", content=content, **payload)

    def transfer(self, to, by=None):
        return self.do("transfer", by, **{f"to_{name}": value for name, value in asdict(to.identity).items()})

    def status(self, *names):
        status = self.do("get")
        return tuple(status[name] for name in names) if names else status

    def waiting(self):
        return [entry["content"] for entry in self.status()["entries"]]

    def starting(self):
        return [entry["content"] for entry in self.status()["starting"]]

    def id_of(self, content):
        return next(entry["id"] for entry in self.status()["entries"] if entry["content"] == content)

    def prompts(self):
        return Message.objects.filter(session=self.identity.session_id, kind="prompt")

    def sent(self):
        return [message.text for message in self.prompts().exclude(status="unsent")]

    def recreate(self):
        """Delete the session, and return a new one under the same id."""
        delete_session(self.identity)
        return self.local.session(self.identity.task_id, self.agent, self.identity.session_id)

    # The runner's part. Each acts on the newest turn, unless it is given a generation.

    def generation(self):
        return Turn.objects.filter(session=self.identity.session_id).latest("generation").generation

    def send(self, generation=None):
        with locked_queue(self.identity) as queue:
            return mark_sent(queue, generation or self.generation())

    def finish(self, outcome="completed", generation=None, reason="", output=""):
        with locked_queue(self.identity) as queue:
            return finish_turn(queue, generation or self.generation(), Turn.Outcome(outcome), reason, output)

    def restart(self):
        with locked_queue(self.identity) as queue:
            abandon_turn(queue)

    def run_dry(self):
        """Complete every turn that Auto-run starts, and return all that was ever sent."""
        while self.status()["state"] != "idle":
            self.send()
            self.finish()
        return self.sent()


def every_row():
    """For showing that something changed nothing."""
    models = [model for model in apps.get_models() if model._meta.app_label.startswith("kandev_")]
    with connection.cursor() as cursor:

        def rows(meta):
            # The ORM would take several times as long.
            cursor.execute(f'SELECT * FROM "{meta.db_table}" ORDER BY "{meta.pk.column}"')
            return [dict(zip((each[0] for each in cursor.description), row, strict=True)) for row in cursor.fetchall()]

        return {model.__name__: rows(model._meta) for model in models}


@contextmanager
def announcements():
    """The topics that are woken meanwhile."""
    topics = []
    wakeups.relays.append(topics.extend)
    try:
        yield topics
    finally:
        wakeups.relays.remove(topics.extend)


@contextmanager
def unreadable(model):
    """A real failure of each read of this table, which on PostgreSQL also aborts its transaction."""
    connection.cursor().execute(f"ALTER TABLE {model._meta.db_table} RENAME TO away")
    try:
        yield
    finally:
        connection.cursor().execute(f"ALTER TABLE away RENAME TO {model._meta.db_table}")
