import contextlib

import pytest
from django.contrib.auth.models import Permission

from kandev_routing.arr import transport
from kandev_routing.intake import add_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Library, Server
from kandev_routing.servers import save_server
from tests.support.fake_arr import FakeArr


@pytest.fixture
def fake():
    """`fake(kind, ...)` is a running FakeArr."""
    with contextlib.ExitStack() as stack:
        yield lambda *kind, **options: stack.enter_context(FakeArr(*kind, **options))


@pytest.fixture
def radarr(fake):
    return fake("radarr")


@pytest.fixture
def sonarr(fake):
    return fake("sonarr")


@pytest.fixture
def library_on(transactional_db):
    """`library_on(arr, ...)` is a saved library in that fake's first folder. The fake's log starts empty."""

    def make(arr, name="Library", **fields):
        server = Server.objects.filter(url=arr.url).first() or save_server(
            Server(), name=arr.kind, kind=arr.kind, url=arr.url, api_key=arr.api_key
        )
        fields = {"root_folder_path": arr.roots[0], "quality_profile_id": 4} | fields
        library = save_library(Library(), name=name, media_type=server.media_type, server=server, **fields)
        arr.calls.clear()
        return library

    return make


@pytest.fixture
def movies(library_on, radarr):
    return library_on(radarr, "Movies")


@pytest.fixture
def shows(library_on, sonarr):
    return library_on(sonarr, "Shows")


@pytest.fixture
def matrix(transactional_db):
    return add_request(media_type="movie", title="The Matrix", year=1999, tmdb_id=603)


@pytest.fixture
def operator(member):
    member.user_permissions.add(Permission.objects.get(codename="classify"))
    return member


@pytest.fixture
def rest(api, operator):
    return api(operator)


@pytest.fixture
def post_classify(rest):
    return lambda request, library, **extra: rest.post(
        f"/api/queue/tasks/{request.pk}/classify", {"library_id": library.pk, **extra}
    )


@pytest.fixture
def short_deadline(monkeypatch):
    """`short_deadline("GET")` spares a test the wait for the real one."""
    return lambda method: monkeypatch.setitem(transport.DEADLINES, method, 1.0)
