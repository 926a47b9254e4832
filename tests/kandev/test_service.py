"""`kandev service`. No user manager runs where the tests do, so a script stands in for `systemctl`."""

import os
import plistlib
import socket
import stat
import subprocess
import sys

import psutil
import pytest
import requests

from kandev.server.service_files import launchd_agent, systemd_unit
from tests.support.machine import free_port, program

SYSTEMCTL = """\
import os, pathlib, psutil, shlex, subprocess, sys
here = pathlib.Path(__file__).parent
print(pathlib.Path(__file__).name, *sys.argv[1:], file=(here / "calls").open("a"))
if "enable" in sys.argv:
    lines = [line.split("=", 1) for line in (here / "systemd/user/kandev.service").open() if "=" in line]
    env = dict(shlex.split(value)[0].split("=", 1) for name, value in lines if name == "Environment")
    log = (here / "journal").open("a")
    server = subprocess.Popen(shlex.split(dict(lines)["ExecStart"]), env=env, cwd="/", stdout=log, stderr=log)
    (here / "pid").write_text(str(server.pid))
if "disable" in sys.argv:
    psutil.Process(int((here / "pid").read_text())).terminate()
"""


def test_install_starts_a_server_with_the_shells_settings_and_remove_ends_it(install, tmp_path):
    (config := tmp_path / "config").mkdir()
    for name in ("systemctl", "loginctl"):
        (config / name).write_text(f"#!{sys.executable}\n{SYSTEMCTL}")
        (config / name).chmod(0o755)
    install.env |= {"XDG_CONFIG_HOME": config, "PATH": f"{config}:{os.environ['PATH']}", "KANDEV_TOKEN": "a-clients"}
    unit = config / "systemd/user/kandev.service"

    try:
        printed = install.command("service", "install", "--port", install.port, KANDEV_QUEUE_MAX_PER_SESSION="7")
    finally:
        install.seen += [psutil.Process(int(path.read_text())) for path in config.glob("pid")]
    assert f"Kandev is at {install.url}" in printed
    assert install.ok("GET", "/api/settings/queue")["effective"]["max_per_session"] == 7
    assert (stat.S_IMODE(unit.stat().st_mode), "a-clients" in unit.read_text()) == (0o600, False)
    assert "loginctl enable-linger" in (config / "calls").read_text()

    with socket.create_server(("127.0.0.1", taken := free_port())):
        assert install.run("service", "install", "--port", taken).returncode == 1
    install.seen.append(psutil.Process(int((config / "pid").read_text())))
    assert (config / "calls").read_text().endswith("enable --now kandev\n")

    install.command("service", "remove")
    psutil.wait_procs(install.seen, timeout=60)
    with pytest.raises(requests.ConnectionError):
        requests.get(install.url, timeout=60)
    assert "No service is installed" in install.run("service", "remove").stderr


def test_install_with_no_service_manager_names_another_way(install, tmp_path):
    done = install.run("service", "install", "--port", install.port, XDG_CONFIG_HOME=tmp_path / "config", PATH=tmp_path)
    assert done.returncode == 1
    assert "cannot run: No such file or directory. To run without a service: kandev serve" in done.stderr


def test_install_beside_a_running_server_writes_nothing(server, tmp_path):
    done = server.run("service", "install", "--port", 0, XDG_CONFIG_HOME=tmp_path / "config")
    assert (done.returncode, "Another Kandev is serving" in done.stderr) == (1, True)
    assert not (tmp_path / "config").exists()


def test_systemd_and_launchd_read_odd_paths_and_values_as_they_were_given(tmp_path):
    (python := tmp_path / "100% $mine" / "python").parent.mkdir()
    python.symlink_to(sys.executable)
    command, environment = [str(python), "serve"], {"KANDEV_SECRET_KEY": 'a "b" %h $c \\n\nExecStop=/nothing'}
    (unit := tmp_path / "kandev.service").write_bytes(systemd_unit(command, environment).content)
    verify = [program("systemd-analyze", "systemd"), "verify", unit]
    done = subprocess.run(verify, capture_output=True, text=True, env=os.environ | {"SYSTEMD_LOG_LEVEL": "debug"})
    assert done.returncode == 0, done.stderr
    assert f"Environment: KANDEV_SECRET_KEY={environment['KANDEV_SECRET_KEY']}\n" in done.stdout

    agent = plistlib.loads(launchd_agent(command, environment).content)
    assert (agent["ProgramArguments"], agent["EnvironmentVariables"]) == (command, environment)
