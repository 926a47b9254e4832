from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from kandev.core.errors import Invalid
from kandev_queue.models import Attachment, Entry
from kandev_workflow.removal import delete_session
from kandev_workflow.sweep import sweep
from tests.support.queues import LocalProject, every_row


@pytest.fixture
def stored(settings):
    return lambda: {path.name for path in (settings.MEDIA_ROOT / "attachments").iterdir()}


@pytest.mark.parametrize("fault", ["owner", "workspace", "expired", "used", "unknown", "twice"])
def test_a_claim_is_all_or_nothing(local, member, tmp_path, fault):
    session, good = local.busy_session(), local.stage()
    bad = {
        "owner": local.stage(owner=member),
        "workspace": LocalProject(local.user, tmp_path).stage(),
        "unknown": {"attachment_id": "nothing"},
        "twice": good,
    }.get(fault, local.stage())
    if fault == "expired":
        Attachment.objects.filter(pk=bad["attachment_id"]).update(staged_at=timezone.now() - timedelta(hours=24))
    elif fault == "used":
        session.add("earlier", attachments=[bad])

    before = every_row()
    with pytest.raises(Invalid):
        session.add("text", attachments=[good, bad])
    assert every_row() == before


def test_a_file_that_is_still_being_stored_can_be_neither_read_nor_sent(local, api, admin, monkeypatch):
    session, save, answers = local.session(), default_storage.save, []

    def save_late(*arguments):
        pending = Attachment.objects.get().pk
        answers.append(api(admin).get(f"/api/attachments/{pending}").status_code)
        with pytest.raises(Invalid):
            session.add("Too early", attachments=[pending])
        return save(*arguments)

    monkeypatch.setattr(default_storage, "save", save_late)
    staged = local.stage()
    assert (answers, len(session.add("In time", attachments=[staged])["attachments"])) == ([404], 1)


def test_the_sweep_deletes_only_files_that_nothing_refers_to(local, stored):
    session = local.session()
    files = {name: local.stage() for name in ("sent", "waiting", "undoable", "forgotten", "dropped", "staged", "old")}
    ids = {name: file["attachment_id"] for name, file in files.items()}
    for name in ("sent", "waiting", "undoable", "forgotten", "dropped"):
        session.add(name, attachments=[files[name]])
    session.send()
    session.do("update", entry_id=session.id_of("dropped"), attachments=[])
    for name in ("undoable", "forgotten"):
        session.do("remove", entry_id=session.id_of(name))
    yesterday = timezone.now() - timedelta(hours=25)
    Entry.objects.filter(content="forgotten").update(removed_at=yesterday)
    Attachment.objects.exclude(pk=ids["staged"]).update(staged_at=yesterday)

    sweep()
    assert stored() == {ids[name] for name in ("sent", "waiting", "undoable", "staged")}
    delete_session(session.identity)
    sweep()
    assert stored() == {ids["staged"]}


def test_a_file_is_a_download_for_its_sessions_participants_alone(local, api, member, stranger):
    def upload(user):
        body = {"file": SimpleUploadedFile('é "x".html', b"<script>"), "workspace_id": local.workspace.pk}
        return api(user).post("/api/attachments", body, format="multipart")

    assert upload(stranger).status_code == 404
    attachment_id = upload(local.user).json()["attachment_id"]
    route = f"/api/attachments/{attachment_id}"
    assert api(member).get(route).status_code == 404

    local.session().add("", attachments=[{"attachment_id": attachment_id}])
    assert api(stranger).get(route).status_code == 404
    response = api(member).get(route)
    assert response["Content-Type"] == "application/octet-stream"
    assert response["Content-Disposition"].startswith("attachment;")

    async def read():
        return [piece async for piece in response]

    assert async_to_sync(read)() == [b"<script>"]
