from datetime import timedelta
from ipaddress import ip_network

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client

from kandev.accounts.models import User
from kandev.accounts.sockets import SignIn
from kandev.accounts.tokens import issue_token
from kandev.server.sign_in_limits import client_address
from kandev_notifications.models import Target
from kandev_notifications.targets import BROWSER
from kandev_programs.proxy.passes import Pass
from tests.support.forms import browser_of
from tests.support.server import PASSWORD

# Addresses that are set aside for examples. They appear only as text in a request.
PROXY, HERE, THERE = "10.0.0.1", "192.0.2.1", "192.0.2.2"
SIGNED_IN, WRONG, LOCKED = 302, 200, 429


def sign_in(name, password="wrong", route="/sign-in", peer=HERE, forwarded=""):
    form = {"username": name, "password": password}
    return Client().post(route, form, REMOTE_ADDR=peer, headers={"X-Forwarded-For": forwarded}).status_code


@pytest.mark.parametrize("route", ["/sign-in", "/admin/login/"])
def test_ten_failures_shut_that_name_out_from_that_address_for_a_while(admin, member, route):
    assert [sign_in("admin", route=route) for _ in range(10)] == [WRONG] * 9 + [LOCKED]
    assert sign_in("admin", PASSWORD, route) == LOCKED
    assert sign_in("admin", PASSWORD, route, forwarded=THERE) == LOCKED
    assert sign_in("admin", PASSWORD, route, peer=THERE) == SIGNED_IN
    assert sign_in("member", PASSWORD) == SIGNED_IN

    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=15))
    assert sign_in("admin", PASSWORD, route) == SIGNED_IN


def test_an_address_that_tries_many_names_is_shut_out(member, settings):
    assert {sign_in(f"name{number}") for number in range(99)} == {WRONG}
    sign_in("the-hundredth")
    assert sign_in("member", PASSWORD) == LOCKED
    assert sign_in("member", PASSWORD, peer=THERE) == SIGNED_IN

    # Behind a proxy that was not named, that address is everybody's.
    settings.HTTPS = True
    assert sign_in("member", PASSWORD) == SIGNED_IN


def test_behind_a_named_proxy_each_client_counts_alone(member, settings):
    settings.HTTPS, settings.TRUSTED_PROXIES = True, [ip_network(PROXY)]
    for number in range(10):
        sign_in("member", peer=PROXY, forwarded=f"198.51.100.{number}, {HERE}")
    assert sign_in("member", PASSWORD, peer=PROXY, forwarded=HERE) == LOCKED
    assert sign_in("member", PASSWORD, peer=PROXY, forwarded=THERE) == SIGNED_IN


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        (HERE, THERE, HERE),
        (PROXY, "", PROXY),
        (PROXY, "unknown", PROXY),
        (PROXY, f"{THERE}, {HERE},10.0.0.2", HERE),
        (f"::ffff:{PROXY}", HERE, HERE),
        (PROXY, "2001:db8:1:2:3:4:5:6", "2001:db8:1:2::"),
    ],
)
def test_whose_address_counts(rf, settings, peer, forwarded, client):
    settings.TRUSTED_PROXIES = [ip_network("10.0.0.0/8")]
    assert client_address(rf.get("/", REMOTE_ADDR=peer, headers={"X-Forwarded-For": forwarded})) == client


def add_push(user, browser):
    target = Target.objects.create(user=user, kind=Target.Kind.PUSH, url="https://push.invalid/1")
    session = browser.session
    session[BROWSER] = target.pk
    session.save()
    return target


@pytest.mark.parametrize("deactivated_by", ["the form", "SQL"])
def test_reactivating_an_account_revives_only_its_password(local, admin, member, deactivated_by):
    browser, admins, form = browser_of(member), browser_of(admin), f"/settings/people/{member.pk}"
    bearer, key = {"authorization": f"Bearer {issue_token(member)}"}, browser.session.session_key
    cookie = {"cookie": f"kandev_session={key}", "host": "localhost", "origin": "http://localhost"}
    app_pass = Pass(local.task().pk, member.pk, key)
    add_push(member, browser)
    Target.objects.create(user=member, kind=Target.Kind.APPRISE, url="json://127.0.0.1/hook")

    def works():
        return [
            app_pass.is_valid(),
            SignIn.of(cookie).holds(),
            SignIn.of(bearer).holds(),
            browser.get("/api/tasks").status_code == 200,
            Client().get("/api/tasks", headers=bearer).status_code == 200,
            Target.objects.filter(kind=Target.Kind.PUSH).exists(),
        ]

    admins.post(form, {"active": "on", "classifies": "on"})
    assert all(works())
    if deactivated_by == "SQL":
        User.objects.filter(pk=member.pk).update(is_active=False)
    else:
        admins.post(form, {"password": ""})
    admins.post(form, {"active": "on"})
    assert not any(works())
    assert Target.objects.get().kind == Target.Kind.APPRISE
    browser.post("/sign-in", {"username": "member", "password": PASSWORD})
    assert browser.get("/api/tasks").status_code == 200


def test_a_new_password_ends_the_pushes_of_the_other_browsers(member):
    here, lost = browser_of(member), browser_of(member)
    kept = add_push(member, here)
    add_push(member, lost)
    here.post("/settings/account", {"current": PASSWORD, "password": "another good phrase"})
    assert list(Target.objects.all()) == [kept]
