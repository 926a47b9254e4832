"""Sessions made straight from rows, for tests that read them."""

from datetime import UTC, datetime, timedelta

from kandev_recordings.models import Recording
from kandev_sessions.models import Segment, Session, Track
from kandev_tasks.abilities import SHELL
from kandev_tasks.models import Task
from kandev_workflow.workspaces import create_workspace

NOON = datetime(2026, 8, 21, 12, tzinfo=UTC)


def recording(maker, speakers=None, **fields):
    """`speakers` maps "id:name" to that speaker's (start, end, text) segments."""
    fields = {"started_at": NOON, "ended_at": NOON + timedelta(hours=1)} | fields
    session = Session.objects.create(kind="recording", maker=maker, **fields)
    Recording.objects.create(session=session)
    for speaker, segments in (speakers or {}).items():
        speaker_id, name = speaker.split(":", 1)
        track = Track.objects.create(
            session=session,
            speaker_id=speaker_id,
            display_name=name,
            started_at=session.started_at,
            state="done" if session.ended_at else "pending",
        )
        Segment.objects.bulk_create(Segment(track=track, start=a, end=b, text=text) for a, b, text in segments)
    return session


def conversation(*members, task_title="Fix the build", **fields):
    workspace = create_workspace(members[0], name="Work", path="/", members=members)
    task = Task.objects.create(workspace=workspace, step=workspace.steps.first(), title=task_title)
    return Session.objects.create(kind="agent", task=task, agent_id=SHELL, is_current=True, **fields)
