import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import Project
from tests.support.server import Server

pytestmark = pytest.mark.slow


def test_a_wheel_with_no_extras_does_the_main_job_outside_the_checkout(tmp_path):
    checkout = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, checkout], check=True)
    [wheel] = tmp_path.glob("*.whl")
    folders = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    install = ["uv", "tool", "install", "--quiet", "--python", sys.executable, wheel]
    subprocess.run([sys.executable, "-m", *install], env=os.environ | folders, check=True)

    with Server(tmp_path, program=tmp_path / "bin/kandev") as server:
        server.start()
        assert server.log.read_text().startswith("Creating the database…\n")
        assert f"{server.url}/setup/" in server.log.read_text()
        assert stat.S_IMODE(server.home.stat().st_mode) == 0o700

        server.add_people()
        project = Project(server)
        session = project.session("shell")
        project.add(session, "echo one", "echo two", "echo three")
        project.until(session)
        assert project.said(session) == ["one\n", "two\n", "three\n"]

        page = server.http("GET", "/", None, {"Accept-Language": "pt"}).text
        assert "Palavra-passe" in page
        assets = re.findall(r'"(/static/[^"#]+)', page)
        assert assets
        assert all(server.http("GET", asset, None).ok for asset in assets)
