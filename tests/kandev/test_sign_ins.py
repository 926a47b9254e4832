from datetime import timedelta
from ipaddress import ip_network

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client

from kandev.server.sign_ins import client_address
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
