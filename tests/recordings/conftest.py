import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from kandev_recordings.models import Audio, Blob, Piece
from kandev_sessions.models import Session


class Caller:
    """One account's use of the recording routes."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, method):
        return getattr(self.client, method)

    def try_import(self, content, name="meeting.bin", **fields):
        file = SimpleUploadedFile(name, content if isinstance(content, bytes) else content.encode())
        return self.client.post("/api/sessions/import", {"file": file, **fields}, format="multipart")

    def imported(self, content, name="meeting.bin", **fields):
        """The new recording's address."""
        response = self.try_import(content, name, **fields)
        assert response.status_code == 201, response.json()
        return f"/api/sessions/{response.json()['id']}"

    def opened(self, *names, **fields):
        """The address of an open recording whose speakers have the ids 1, 2 and so on."""
        listed = [{"discord_user_id": str(n), "display_name": name} for n, name in enumerate(names, 1)]
        response = self.client.post("/api/sessions", {"participants": listed, **fields})
        assert response.status_code == 201, response.json()
        return f"/api/sessions/{response.json()['id']}"

    def send(self, method, url, content):
        return self.client.generic(method, url, content, "application/octet-stream")

    def read(self, url):
        response = self.client.get(url)
        assert response.status_code == 200, response.json()
        return response.json()

    def said(self, url):
        return [(block["display_name"], block["text"]) for block in self.read(f"{url}/transcript")["blocks"]]


@pytest.fixture
def maker(api, member):
    return Caller(api(member))


@pytest.fixture
def other(api, stranger):
    return Caller(api(stranger))


@pytest.fixture
def stored_files(settings):
    return lambda: [path for path in settings.MEDIA_ROOT.rglob("*") if path.is_file()]


@pytest.fixture
def nothing_is_left(stored_files):
    return lambda: not stored_files() and not any(model.objects.exists() for model in (Session, Audio, Blob, Piece))
