"""The rules of a sandbox's network."""

import asyncio
import json
import socket
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from kandev.core.errors import Invalid
from kandev.core.text import new_id
from kandev.core.wakeups import deliver
from kandev_execution.home import Home
from kandev_execution.known_agents import KNOWN_AGENTS, KnownAgent
from kandev_execution.mounts import Mounts
from kandev_execution.network import networks
from kandev_execution.network.allowed_hosts import RULES_TOPIC, ConnectionAttempt, Gate, Rules
from kandev_execution.network.clients import with_proxy, without_proxies
from kandev_execution.network.dialer import Upstream, dial
from kandev_execution.network.hosts import Pattern, Target, Zone, clean_hosts, patterns, zone_of
from kandev_execution.network.networks import ERRAND_SECONDS, Member
from kandev_execution.network.relay import ProxyRequest, Refused
from kandev_execution.providers import provider_hosts, settings_in
from kandev_network import refusals
from kandev_network.models import HostUse
from kandev_network.task_hosts import TaskGate, gate_for_setup
from kandev_sessions.models import Message
from kandev_tasks.models import Task, Workspace
from kandev_worktrees import setup
from kandev_worktrees.folders import prepare_folder
from tests.support.forms import Tab, browser_of
from tests.support.sandboxes import sh

pytestmark = pytest.mark.both_databases


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" Files.Example. ", "files.example"),
        ("*.example.com:8443", "*.example.com:8443"),
        ("https://user:key@files.example/simple/", "files.example"),
        ("http://files.example:3141", "files.example:3141"),
        ("127.0.0.1:5432", "localhost:5432"),
        ("[2001:DB8:0::1]:22", "[2001:db8::1]:22"),
        ("bücher.example", "xn--bcher-kva.example"),
        *((bad, None) for bad in ("", "*", "a.*.b", "*.10.0.0.1", "a b", "a:0", "a:65536", "a/b", "0x7f.1", "::1")),
        *((bad, None) for bad in ("2130706433", "a..b", "a\n.b", "x" * 64, "kandev.example", "kandev.example:443")),
    ],
)
def test_a_host_is_stored_in_one_spelling_or_refused(typed, stored, settings):
    settings.PUBLIC_URL = "https://kandev.example"
    if stored:
        assert clean_hosts([typed, stored]) == [stored]
    else:
        with pytest.raises(Invalid):
            clean_hosts([typed])


@given(st.text("*.:[]/-01af%é \n", max_size=12) | st.text(max_size=12))
def test_any_text_is_refused_or_stored_as_what_reads_back_the_same(text):
    with suppress(Invalid):
        [stored] = clean_hosts([text])
        assert str(Pattern.parse(stored)) == stored


@pytest.mark.parametrize(
    ("zone", "addresses"),
    [
        (Zone.PUBLIC, "192.31.196.1 2620:4f:8000::1 64:ff9b::192.31.196.1"),
        (Zone.PRIVATE, "10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 224.0.0.1 fd12::1 fec0::1 ::10.0.0.1 2002:a00:1::"),
        (Zone.LOOPBACK, "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 64:ff9b::127.0.0.1"),
        (Zone.LINK_LOCAL, "169.254.7.7 fe80::1 ::ffff:169.254.7.7"),
    ],
)
def test_an_address_is_judged_by_where_it_leads(zone, addresses):
    assert {zone_of(ip_address(address)) for address in addresses.split()} == {zone}


@pytest.mark.parametrize(
    ("host", "port", "zones"),
    [
        ("named.example", 443, "public private loopback"),
        ("named.example", 22, ""),
        ("below.named.example", 443, ""),
        ("a.b.wild.example", 80, "public"),
        ("wild.example", 80, ""),
        ("notwild.example", 80, ""),
        ("learned.example", 443, "public private"),
        ("169.254.7.7", 80, "public private loopback link-local"),
    ],
)
def test_a_pattern_opens_only_its_zones(host, port, zones):
    rules = Rules(patterns(["named.example", "*.wild.example", "169.254.7.7"]), patterns(["learned.example"]))
    assert rules.zones_for(Target(host, port)) == set(map(Zone, zones.split()))


@pytest.mark.parametrize(
    "head",
    [
        "GET / HTTP/1.1",
        "CONNECT a.example HTTP/1.1",
        "GET https://a.example/ HTTP/1.1",
        "GET http://a.example\\.b.example/ HTTP/1.1",
        "GET http://a.example/ HTTP/1.1\r\nA: b\nGET http://b.example/ HTTP/1.1",
        "POST http://a.example/ HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2",
        "POST http://a.example/ HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
        "POST http://a.example/ HTTP/1.1\r\nContent-Length: -1",
    ],
)
def test_a_request_that_could_be_read_in_two_ways_is_refused(head):
    with pytest.raises(Refused):
        ProxyRequest(f"{head}\r\n\r\n".encode())


@given(st.text("ab.:@/?#[]1\\\r\n ", max_size=12), st.sampled_from(["", "Host: c", "Proxy-Authorization: c"]))
def test_what_is_passed_on_names_only_the_host_that_was_judged(rest, header):
    with suppress(Refused):
        request = ProxyRequest(f"GET http://a{rest} HTTP/1.1\r\n{header or 'A: b'}\r\n\r\n".encode())
        again = ProxyRequest(request.onward(""))
        assert (again.host, again.port, again.values("host")) == (request.host, request.port, [request.authority])
        assert again.values("proxy-authorization") == []


def test_the_servers_proxy_is_used_as_its_variables_say():
    upstream = Upstream.of({"HTTPS_PROXY": "old:1", "NO_PROXY": ".corp, 10.0.0.0/8"}, {"https_proxy": "proxy:3128"})
    hosts = ["files.example", "registry.corp", "10.1.2.3", "localhost"]
    used = [upstream.proxy_for(Target(host, 443), is_tunnel=True) for host in hosts]
    assert [each and each.geturl() for each in used] == ["http://proxy:3128", None, None, None]


def test_a_program_is_told_of_no_proxy_but_the_sandboxes():
    told = with_proxy({"ALL_PROXY": "x", "PIP_PROXY": "x", "npm_config_https_proxy": "x", "GOPROXY": "direct"}, 1)
    assert ("x" in told.values(), told["GOPROXY"]) == (False, "direct")
    settings = "https-proxy=x\nregistry=r\nproxy = x\nhttpsProxy: x\nGOPROXY=g\n<proxies>\n<proxy/></proxies>"
    assert without_proxies(settings) == "registry=r\nGOPROXY=g\n"


def test_an_agents_errand_is_silent_once_and_only_as_it_starts():
    errands, target = KNOWN_AGENTS["codex"].errands, Target("github.com", 443)
    starting, working = Member(errands=list(errands)), Member(errands=list(errands), began=-ERRAND_SECONDS)
    assert [each.take_silently(target) for each in (starting, starting, working)] == [True, False, False]


CODEX = """
# base_url = "http://localhost:1"
[model_providers.own]
base_url = "https://llm.corp:8443/v1"
[mcp_servers.shop.env]
SHOP_BASE_URL = "http://localhost:2"
"""
OPENCODE = {
    ".config/opencode/opencode.jsonc": """{
        // The model in the cellar
        "provider": {"cellar": {"options": {"baseURL": "{env:CELLAR}/v1"}},},
        "mcp": {"shop": {"environment": {"BASE_URL": "http://localhost:2"}}}
    }""",
    ".local/share/opencode/auth.json": '{"anthropic": {"type": "api"}, "small": {"type": "api"}}',
    ".cache/opencode/models.json": json.dumps(
        {name: {"api": f"https://{name}.example/v1", "env": [name.upper()]} for name in ("small", "keyed", "unused")}
    ),
}


@pytest.mark.parametrize(
    ("agent", "files", "env", "found"),
    [
        ("", {}, {"OPENAI_BASE_URL": "http://127.0.0.1:11434/v1", "DOCS": "https://x.example"}, "localhost:11434"),
        (
            "claude",
            {".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "https://llm.corp"}}'},
            {},
            "llm.corp:443",
        ),
        (
            "claude",
            {},
            {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "eu"},
            "eu-aiplatform.googleapis.com aiplatform.googleapis.com oauth2.googleapis.com",
        ),
        ("codex", {".codex/config.toml": CODEX}, {}, "llm.corp:8443"),
        ("codex", {".codex/config.toml": 'model_provider = "ollama"'}, {}, "localhost:11434"),
        ("qwen", {".qwen/.env": "export OPENAI_BASE_URL=https://llm.corp/v1\n"}, {}, "llm.corp:443"),
        (
            "goose",
            {".config/goose/config.yaml": "GOOSE_PROVIDER: groq\nOLLAMA_HOST: box\n"},
            {},
            "api.groq.com box:11434",
        ),
        (
            "opencode",
            OPENCODE,
            {"CELLAR": "http://10.0.0.5:8000", "KEYED": "key"},
            "10.0.0.5:8000 api.anthropic.com small.example:443 keyed.example:443",
        ),
    ],
)
def test_a_provider_is_found_in_the_profile_or_the_agents_settings(
    home, tmp_path, monkeypatch, agent, files, env, found
):
    monkeypatch.setattr("os.environ", {"HOME": str(home.folder)})
    home.write(files)
    known, furnished = KNOWN_AGENTS.get(agent, KnownAgent()), Home(Mounts(), env, tmp_path)
    furnished.add_agent(known, None)
    assert provider_hosts(known, furnished) == patterns([*known.hosts, *found.split()])


@given(st.text('{}[]":=,#/ \nab1', max_size=30))
def test_any_settings_are_read_as_pairs_of_text(text):
    assert all(isinstance(name, str) and isinstance(value, str) for name, value in settings_in(text))


def test_endless_names_leave_a_bounded_record(board, monkeypatch):
    monkeypatch.setattr(refusals, "MAX_ROWS", 4)
    monkeypatch.setattr(refusals, "MAX_NOTICES", 2)
    task, began = Task.objects.get(pk=board.session().identity.task_id), timezone.now()
    attempts = [
        ConnectionAttempt(Target(f"{name}.example", 443), allowed=False, is_told=name != "a") for name in "abcde"
    ]
    refusals.record_attempts(task.pk, attempts)
    assert [each.data["host"] for each in Message.objects.filter(kind="notice")] == ["b.example", "c.example"]
    refusals.allow_host(task, "b.example")
    # It was refused just before that press, and is saved just after.
    refusals.record_attempts(task.pk, [attempts[1]])
    refused = HostUse.objects.filter(allowed=False, refused_at__gte=began)
    assert [each.host for each in refused] == ["c.example", "d.example"]


@pytest.mark.parametrize("meanwhile", ["nothing", "another command is saved", "a terminal opens"])
def test_a_first_run_teaches_only_if_nothing_has_changed_under_it(board, meanwhile):
    rows, touched = Workspace.objects.filter(pk=board.workspace.pk), []
    rows.update(setup_command="make")
    gate = gate_for_setup(TaskGate(task_id=board.task().pk), "make", lambda: not touched)
    gate.note_connected(Target("files.example", 443))
    if meanwhile == "another command is saved":
        rows.update(setup_command="make all")
    touched += [meanwhile] * (meanwhile == "a terminal opens")
    assert bool(gate.read_rules().zones_for(Target("other.example", 443))) == (not touched)
    gate.save_hosts()
    taught = (["files.example"], "make") if meanwhile == "nothing" else ([], "")
    assert rows.values_list("setup_hosts", "learned_setup").get() == taught


def test_a_first_run_that_succeeds_on_a_retry_teaches_the_hosts_of_the_failed_one_too(board, repository, monkeypatch):
    async def download_and_run(folder, *rest, run=setup._run_command):
        folder.executor.gate.note_connected(Target(hosts.pop(), 443))
        await run(folder, *rest)

    hosts, rows = ["second.example", "first.example"], Workspace.objects.filter(pk=board.workspace.pk)
    monkeypatch.setattr(setup, "_run_command", download_and_run)
    rows.update(sandbox=True, setup_command="false")
    task = board.task()
    with pytest.raises(setup.SetupFailed):
        asyncio.run(setup.set_up(prepare_folder(task.pk), new_id(), print))
    assert rows.get().setup_hosts == []
    rows.update(setup_command="true")
    asyncio.run(setup.set_up(prepare_folder(task.pk), new_id(), print))
    assert rows.get().setup_hosts == ["first.example", "second.example"]


def test_a_host_that_is_removed_while_it_is_being_dialled_is_cut(sandbox, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        allowed = [f"localhost:{port}"]

        class Changing(Gate):
            def read_rules(self):
                return Rules(patterns(allowed))

        async def slow_dial(*arguments, **options):
            [network] = (each for (home, _gate), each in networks._networks.items() if home == sandbox.home)
            revision = network.revision
            allowed.clear()
            deliver([RULES_TOPIC])
            while network.revision == revision:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            return await dial(*arguments, **options)

        monkeypatch.setattr(networks, "dial", slow_dial)
        assert sh(replace(sandbox, gate=Changing()), f"timeout 30 cat </dev/tcp/localhost/{port}; echo cut") == "cut"


def test_the_form_keeps_a_host_that_was_learned_while_it_was_open(board, admin, api):
    rows, browser = Workspace.objects.filter(pk=board.workspace.pk), browser_of(admin)
    rows.update(setup_hosts=["old.example", "kept.example"])
    tab = Tab(browser, f"/settings/workspaces/{board.workspace.pk}")
    assert "is no host" in tab.save(allowed_hosts="a/b").text
    rows.update(setup_hosts=["old.example", "kept.example", "new.example"])
    tab.save(setup_hosts=["kept.example"], allowed_hosts="Files.example\r\nlocalhost:5432", network="public")
    saved = rows.values_list("network", "allowed_hosts", "setup_hosts").get()
    assert saved == ("public", ["files.example", "localhost:5432"], ["kept.example", "new.example"])
    refused = api(admin).patch(f"/api/workspaces/{board.workspace.pk}", {"setup_hosts": ["*.example"]}, format="json")
    assert "has not used *.example" in refused.json()["error"]
