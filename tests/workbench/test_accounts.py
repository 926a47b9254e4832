import pytest
from django.core.exceptions import ValidationError
from django.test import Client

from kandev.accounts.models import User
from kandev.accounts.people import create_account
from kandev.server.sign_ins import FAILURES_PER_NAME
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


def test_home_lists_prompts_that_auto_run_off_holds(desk, admin):
    line = desk.paused_line()
    assert "Nothing is waiting for you" in browser_of(admin).get("/").text
    line.add("a")
    assert "Auto-run is off, so these prompts wait" in browser_of(admin).get("/").text
