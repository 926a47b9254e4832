import pytest

from kandev_routing.models import Classification, Library, Server
from tests.support.schema import rolled_back

pytestmark = pytest.mark.both_databases

APP = "kandev_routing"


@pytest.mark.slow
def test_libraries_keep_their_keys_and_their_behaviour(transactional_db):
    with rolled_back((APP, "0001_initial")) as old:
        server = old.get_model(APP, "Server").objects.create(kind="radarr", api_key="key")
        libraries = old.get_model(APP, "Library").objects
        for media_type in ("movie", "tv", "movie"):
            library = libraries.create(media_type=media_type, monitor="none", server=server, is_active=False)
        request = old.get_model(APP, "MediaRequest").objects.create()
        old.get_model(APP, "Classification").objects.create(request=request, library=library, server=server)
    assert list(Library.objects.values_list("number", "monitor_existing")) == [(1, False), (1, False), (2, False)]
    assert Classification.objects.values_list("monitor", "waiting").get() == ("none", "")
    assert Server.objects.get().api_key == "key"
