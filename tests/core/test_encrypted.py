import pytest
from django.db import connection, models
from django.forms import model_to_dict
from django.test.utils import isolate_apps

from kandev.core.encrypted import EncryptedDict, EncryptedText, WrongKey, is_readable

pytestmark = pytest.mark.both_databases


@pytest.fixture
def vaults(transactional_db):
    with isolate_apps("kandev_tasks"):

        class Vault(models.Model):
            name = models.CharField(max_length=20)
            key = EncryptedText(max_length=20, blank=True)
            env = EncryptedDict(default=dict)

            class Meta:
                app_label = "kandev_tasks"

    with connection.schema_editor() as editor:
        editor.create_model(Vault)
    yield Vault.objects
    with connection.schema_editor() as editor:
        editor.delete_model(Vault)


def stored():
    with connection.cursor() as cursor:
        cursor.execute('SELECT "key", env FROM kandev_tasks_vault ORDER BY id')
        return cursor.fetchall()


def test_a_secret_is_plain_in_python_alone(vaults, settings):
    row = vaults.create(key="hunter2-é密", env={"TOKEN": "swordfish"})
    vaults.create()
    settings.SECRET_KEY = "another" * 10

    assert "hunter2" not in repr(stored())
    assert "swordfish" not in repr(stored())
    assert stored()[1] == ("", "")
    assert list(vaults.order_by("pk").values_list("key", "env")) == [("hunter2-é密", {"TOKEN": "swordfish"}), ("", {})]
    assert vaults.get(key="hunter2-é密") == vaults.exclude(key="").get() == row
    vaults.update(key="replaced")
    assert "replaced" not in repr(stored())
    assert vaults.only("name").get(pk=row.pk).key == "replaced"


def test_a_wrong_key_is_named_and_destroys_nothing(vaults, settings):
    vaults.create(key="hunter2", env={"TOKEN": "swordfish"})
    right, settings.AUDIO_KEY = settings.AUDIO_KEY, "wrong" * 10

    row = vaults.get()
    with pytest.raises(WrongKey, match="KANDEV_AUDIO_KEY"):
        _ = row.key
    assert not is_readable(row, "env")
    assert model_to_dict(row, ["key", "env"]) == {"key": "", "env": {}}
    row.name = "renamed"
    row.save()

    settings.AUDIO_KEY = right
    assert vaults.values_list("name", "key", "env").get() == ("renamed", "hunter2", {"TOKEN": "swordfish"})
