import re
import socket
import stat
from importlib.metadata import version

import pytest
import requests
from django.core.management import get_commands

from tests.support.server import Server


@pytest.mark.postgresql
def test_first_start_prints_a_setup_link_keeps_its_folder_private_and_frees_the_migrations_memory(tmp_path, cluster):
    """test_install.py has the first start on SQLite."""
    with Server(tmp_path, cluster.create_database()) as server:
        server.start()
        assert server.log.read_text().startswith("Creating the database…\n")
        assert f"{server.url}/setup/" in server.log.read_text()
        assert stat.S_IMODE(server.home.stat().st_mode) == 0o700
        after_migrating = server.process.memory_info().rss
        server.stop()
        assert after_migrating < 2 * server.start().process.memory_info().rss


@pytest.mark.both_databases
def test_a_token_opens_the_api_and_nothing_else_does(server):
    token = server.command("token", "member")
    assert requests.get(f"{server.url}/api/schema", headers={"Authorization": f"Bearer {token}"}).ok
    for headers in ({}, {"Authorization": f"Bearer {token}x"}):
        response = requests.get(f"{server.url}/api/schema", headers=headers | {"Accept": "application/json"})
        assert (response.status_code, response.json()["code"]) == (401, "UNAUTHORIZED")
    assert "/setup/" not in server.log.read_text()


class TestStartUpNamesTheFix:
    def test_taken_port(self, install):
        with socket.create_server(("127.0.0.1", install.port)):
            done = install.run("serve", "--port", install.port)
        assert done.returncode == 1
        assert "choose another with --port" in done.stderr

    def test_a_host_that_no_request_could_name(self, install):
        done = install.run("serve", "--host", "127.0.0.2", "--port", install.port)
        assert done.returncode == 1
        assert (
            f"KANDEV_PUBLIC_URL to the address that people will open, such as http://127.0.0.2:{install.port}"
            in done.stderr
        )

    def test_second_server_on_one_folder(self, server):
        done = server.run("serve", "--port", 0)
        assert done.returncode == 1
        assert "set KANDEV_HOME to another folder" in done.stderr

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("KANDEV_QUEUE_MAX_PER_SESSION", "-7"),
            ("KANDEV_DATABASE_URL", "mysql://secret"),
            ("KANDEV_PUBLIC_URL", "example.test/path"),
            ("KANDEV_PUBLIC_URL", "https://my_box.test"),
            ("KANDEV_WORKTREES", "~no-such-account/trees"),
            ("KANDEV_SECRET_KEY", "short"),
            ("KANDEV_REDIS_URL", "http://:secret@127.0.0.1"),
            ("KANDEV_TRUSTED_PROXIES", "the-proxy"),
        ],
    )
    def test_bad_setting(self, install, name, value):
        done = install.run("serve", **{name: value})
        [line] = done.stderr.splitlines()
        assert name in line
        assert value not in line

    @pytest.mark.parametrize(("name", "reason"), [("Agent", "reserved"), ("member", "already exists")])
    def test_unusable_name(self, install, name, reason):
        done = install.run("adduser", name)
        assert done.returncode == 1
        assert reason in done.stderr


def test_help_lists_every_command_and_the_version_is_kandevs(install):
    listed = re.findall(r"(?m)^  (\w+) ", install.command("--help"))
    assert listed[0] == "serve"
    ours = {name for name, app in get_commands().items() if app.startswith("kandev")}
    # The server starts that one itself.
    assert set(listed) == ours - {"transcribe_jobs"}
    assert "--wait" in install.command("help", "send")
    assert install.command("--version") == version("kandev")


@pytest.mark.both_databases
def test_a_database_from_a_newer_version_is_refused(install):
    record = "from django.db.migrations.recorder import *; from django.db import connection as c\n"
    install.command("shell", "-c", record + "MigrationRecorder(c).record_applied('kandev_tasks', '9999_later')")
    assert "Upgrade Kandev" in install.run("serve", "--port", install.port).stderr
