"""That each package manager finds the sandbox's proxy by itself. One that is not installed is left out, and named.

Run it with `pytest -s`. Each asks a host of the made-up internet for a package, and is judged by whether it got there.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.sandbox.network_promises import internet, shared_server, site  # noqa: F401
from tests.support.internet import run_inside

URL = "http://files.example/NAME"
POM = """<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>
<parent><groupId>g</groupId><artifactId>p</artifactId><version>1</version></parent></project>"""
MIRROR = f"<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>{URL}</url></mirror></mirrors></settings>"
CRATE = (
    '[package]\nname = "a"\nversion = "1.0.0"\n[lib]\npath = "a"\n[dependencies]\nb = {version = "1", registry = "m"}'
)
GRADLE = f'apply from: resources.text.fromInsecureUri("{URL}")'
CLIENTS = {
    "curl": f"curl {URL}",
    "git": f"git ls-remote {URL}",
    "pip": f"pip download --retries 0 --trusted-host files.example -i {URL} a",
    "npm": f"npm view --fetch-retries 0 --registry {URL} a",
    "node": f"node -e 'fetch(\"{URL}\")'",
    "cargo": f"echo '{CRATE}' > Cargo.toml; CARGO_REGISTRIES_M_INDEX=sparse+{URL}/ cargo fetch",
    "go": f"GOPROXY={URL} go install a.example/a@v1.0.0",
    "mvn": f"echo '{POM}' > pom.xml; echo '{MIRROR}' > mirror.xml; mvn -gs mirror.xml validate",
    "gradle": f"echo '{GRADLE}' > build.gradle; gradle --no-daemon help",
}


def is_there(name):
    if name == "node" and shutil.which(name):
        return tuple(map(int, re.findall(r"\d+", subprocess.check_output([name, "-v"], text=True)))) >= (22, 21)
    return shutil.which(name)


def test_clients(request, tmp_path, monkeypatch):
    if not os.environ.get("IS_INSIDE"):
        monkeypatch.setenv("IS_INSIDE", "1")
        # Rustup's stand-in would look for its toolchain in the server's scratch home.
        toolchains = []
        if shutil.which("rustup"):
            cargo = subprocess.check_output(["rustup", "which", "cargo"], text=True)
            monkeypatch.setenv("PATH", str(Path(cargo).parent), prepend=os.pathsep)
            toolchains.append(Path(cargo).parents[1])
        done = run_inside(tmp_path, "-s", __file__, needing=toolchains)
        sys.stdout.write(done.stdout)
        assert done.returncode == 0
        return
    own, seen = request.getfixturevalue("site"), request.getfixturevalue("internet").seen
    own.set(allowed_hosts=["files.example"])
    session = own.session("shell")
    said = {
        name: own.run(session, f"( {command.replace('NAME', name)} ) 2>&1 | tail -20 || true")
        for name, command in CLIENTS.items()
        if is_there(name)
    }
    print("Tried:", *said, "\nLeft out:", *CLIENTS.keys() - said.keys())
    assert {name: text for name, text in said.items() if not any(f" /{name}" in line for line, _headers in seen)} == {}
