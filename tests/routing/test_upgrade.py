import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from kandev_routing.models import Classification, Library, Server

pytestmark = pytest.mark.both_databases

APP = "kandev_routing"


def migrate(*targets):
    return MigrationExecutor(connection).migrate(targets).apps


@pytest.mark.slow
def test_libraries_keep_their_keys_and_their_behaviour(transactional_db):
    latest = MigrationExecutor(connection).loader.graph.leaf_nodes()
    try:
        old = migrate((APP, "0001_initial"))
        server = old.get_model(APP, "Server").objects.create(kind="radarr", api_key="key")
        libraries = old.get_model(APP, "Library").objects
        for media_type in ("movie", "tv", "movie"):
            library = libraries.create(media_type=media_type, monitor="none", server=server, is_active=False)
        request = old.get_model(APP, "MediaRequest").objects.create()
        old.get_model(APP, "Classification").objects.create(request=request, library=library, server=server)
    finally:
        migrate(*latest)
    assert list(Library.objects.values_list("number", "monitor_existing")) == [(1, False), (1, False), (2, False)]
    assert Classification.objects.values_list("monitor", "waiting").get() == ("none", "")
    assert Server.objects.get().api_key == "key"
