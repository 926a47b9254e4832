import pytest
from django.core.exceptions import ValidationError
from django.test import Client
from django.utils import translation

from kandev.accounts.changes import set_rights
from kandev.accounts.models import User
from kandev.accounts.people import create_account
from kandev.server.sign_in_limits import FAILURES_PER_NAME
from tests.support.forms import Tab, browser_of
from tests.support.server import PASSWORD

NEW_PASSWORD = "another good phrase"


def test_a_new_password_lifts_a_lockout(admin, member):
    def sign_in(password):
        return Client().post("/sign-in", {"username": "member", "password": password}).status_code

    for _ in range(FAILURES_PER_NAME):
        sign_in("a guess")
    person = Tab(browser_of(admin), f"/settings/people/{member.pk}")
    person.save(classifies="on")
    assert sign_in(PASSWORD) == 429
    person.save(password=NEW_PASSWORD)
    assert sign_in(NEW_PASSWORD) == 302


def test_names_differ_in_more_than_capitals_but_an_older_pair_stays_valid(admin):
    for name in ("carl", "élise"):
        create_account(name, None, admin=False)
        with pytest.raises(ValidationError, match=f"named “{name}”"):
            create_account(name.title(), None, admin=False)
    assert (
        "named “carl”" in Tab(browser_of(admin), "/settings/people/new").save(username="CARL", password=PASSWORD).text
    )
    User.objects.create(username="Carl", password="!").full_clean()
    admin.username = "Admin"
    admin.full_clean()


def test_the_django_admin_keeps_an_admins_own_rights_and_gives_no_access_back(admin, member):
    client = browser_of(admin)
    Tab(client, f"/admin/accounts/user/{admin.pk}/change/").save(is_superuser=[], is_staff=[], is_active=[])
    assert User.objects.filter(pk=admin.pk, is_superuser=True, is_staff=True, is_active=True).exists()

    set_rights(member, active=True, admin=False, classifies=True)
    stale = Tab(client, f"/admin/accounts/user/{member.pk}/change/")
    set_rights(member, active=False, admin=False, classifies=False)
    assert stale.save(first_name="Carl", user_permissions=stale.values["user_permissions"]).status_code == 302
    member.refresh_from_db()
    assert (member.first_name, member.is_active, member.user_permissions.count()) == ("Carl", False, 0)


@pytest.mark.parametrize("language", ["zh-hans", "zh-hk", "zh-hant"])
def test_the_admins_index_has_no_english(admin, language):
    apps = browser_of(admin).get("/admin/", headers={"Accept-Language": language}).context["app_list"]
    with translation.override(language):
        names = [str(each["name"]) for app in apps for each in (app, *app["models"])]
    assert [name for name in names if name.isascii()] == ["Axes"]


def test_home_lists_prompts_that_auto_run_off_holds(local, admin):
    session = local.paused_session()
    assert "Nothing is waiting for you" in browser_of(admin).get("/").text
    session.add("a")
    assert "Auto-run is off, so these prompts wait" in browser_of(admin).get("/").text
