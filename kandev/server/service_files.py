"""The systemd user unit or launchd agent that keeps `kandev serve` running, and the commands that manage it."""

import os
import plistlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from django.conf import settings

LABEL = "kandev"
# A service starts with almost no environment, and would find neither the agents nor the network.
CARRIED = {"PATH", "LANG", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}
FOR_CLIENTS = {"KANDEV_TOKEN", "KANDEV_URL"}
UNIT = """\
[Unit]
Description=Kandev

[Service]
ExecStart={command}
{environment}
Restart=always
RestartSec=2
# SIGTERM goes to Kandev alone, which then ends its agents. If they got it too, their turns would count as failed.
KillMode=mixed
# One tool that runs out of memory must not stop the service.
OOMPolicy=continue
LimitNOFILE=16384

[Install]
WantedBy=default.target
"""

Command = tuple[str, ...]


@dataclass(frozen=True)
class Service:
    path: Path
    content: bytes
    start: tuple[Command, ...]
    stop: Command
    # Lets it run while its user is logged out.
    linger: Command | None
    show_log: str


def describe_service(flags: Sequence[str]) -> Service:
    command = [sys.executable, "-P", "-m", "kandev", "serve", *flags]
    environment = {
        name: value
        for name, value in sorted(os.environ.items())
        if name in CARRIED or name.lower().endswith("_proxy") or name.startswith("KANDEV_")
        if name not in FOR_CLIENTS
    }
    # These may have been given relative to this command's folder.
    environment |= {"KANDEV_HOME": str(settings.HOME), "KANDEV_WORKTREES": str(settings.WORKTREES)}
    return (launchd_agent if sys.platform == "darwin" else systemd_unit)(command, environment)


def systemd_unit(command: Sequence[str], environment: Mapping[str, str]) -> Service:
    text = UNIT.format(
        # Only a command's words have their variables expanded.
        command=" ".join([_quoted(command[0]), *(_quoted(word.replace("$", "$$")) for word in command[1:])]),
        environment="\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()),
    )
    systemctl = ("systemctl", "--user")
    return Service(
        path=platformdirs.user_config_path() / "systemd" / "user" / f"{LABEL}.service",
        content=os.fsencode(text),
        start=((*systemctl, "daemon-reload"), (*systemctl, "enable", "--now", LABEL)),
        stop=(*systemctl, "disable", "--now", LABEL),
        linger=("loginctl", "enable-linger", str(os.getuid())),
        show_log=f"journalctl --user -u {LABEL}",
    )


def launchd_agent(command: Sequence[str], environment: Mapping[str, str]) -> Service:
    path, log = Path.home() / "Library/LaunchAgents" / f"{LABEL}.plist", Path.home() / "Library/Logs" / f"{LABEL}.log"
    agent = {
        "Label": LABEL,
        "ProgramArguments": list(command),
        "EnvironmentVariables": dict(environment),
        "KeepAlive": True,
        "StandardOutPath": str(log),
        "StandardErrorPath": str(log),
        "SoftResourceLimits": {"NumberOfFiles": 10240},
    }
    domain = f"gui/{os.getuid()}"
    return Service(
        path=path,
        content=plistlib.dumps(agent),
        start=(("launchctl", "bootstrap", domain, str(path)),),
        stop=("launchctl", "bootout", f"{domain}/{LABEL}"),
        linger=None,
        show_log=f"tail {log}",
    )


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
