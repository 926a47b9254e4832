"""A board whose tasks end as pull requests, in the test's own process. The test plays the runner and the agent."""

from datetime import timedelta

from django.utils import timezone

from kandev_forges.connections import save_forge
from kandev_forges.models import PullRequest
from kandev_forges.poller import poll_forge
from kandev_queue.queues import locked_queue
from kandev_sessions.models import Message
from kandev_workflow.status import status_of
from kandev_workflow.steps import apply_template
from tests.support.repositories import Checkout


class PullRequestBoard:
    """A fake forge has no repository of its own, so it is told what a bare one beside it has."""

    def __init__(self, board, repository, forge, client, *, sandbox=False, **settings):
        self.board, self.repository, self.forge, self.client = board, repository, forge, client
        board.workspace.sandbox = sandbox
        board.workspace.save()
        self.origin = None if forge.kind == "gitea" else Checkout(repository.folder.with_name("origin"))
        if self.origin:
            repository.git("clone", "--bare", ".", str(self.origin.folder))
            repository.git("remote", "add", "origin", str(self.origin.folder))
        else:
            forge.take(repository)
        save_forge(board.workspace.pk, forge.kind, forge.url, forge.token)
        apply_template(board.workspace.pk, board.agent, "make test", pull_request=True)
        if settings:
            save_forge(board.workspace.pk, forge.kind, forge.url, **settings)

    def begin(self, script="echo mine > mine.txt", said="Added a file.", title="Task"):
        """Take a new task through Implement and Test."""
        self.task = self.board.task(title)
        self.board.move(self.task, "Implement")
        self.agent = self.board.current(self.task)
        self.work(script, said)
        return self

    def work(self, script="true", said="Done.", outcome="completed"):
        """Play the agent's turn, and the test that may follow it. Return its prompt."""
        [prompt] = self.agent.starting()
        with locked_queue(self.agent.identity) as queue:
            queue.record(Message(kind=Message.Kind.ANSWER, text=said, turn_generation=self.agent.generation()))
        self.board.work(self.task, script, outcome)
        if self.board.where(self.task) == "Test":
            self.board.work(self.task)
        return prompt

    def poll(self):
        for pull in self.forge.pulls.values() if self.origin else ():
            pull.head = self.origin.git("rev-parse", pull.branch)
        PullRequest.objects.update(checked_at=timezone.now() - timedelta(hours=1))
        poll_forge(self.board.workspace.pk)
        return self

    def post(self, route, **body):
        return self.client.post(f"/api/tasks/{self.task.pk}/{route}", body).data

    def get(self, route):
        return self.client.get(f"/api/tasks/{self.task.pk}/{route}").data

    @property
    def pull(self):
        return self.get("pull-request")

    @property
    def checkout(self):
        return self.board.checkout(self.task)

    @property
    def head(self):
        return self.checkout.git("rev-parse", "HEAD")

    @property
    def status(self):
        status = status_of(self.task)
        return f"{status.state}: {status.reason}"

    def changes(self):
        return [file["path"] for file in self.get("changes")["files"]]
