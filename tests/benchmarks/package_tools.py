"""Shows that Go, Gradle and Yarn 4 download a package once for all tasks. Each must be on the PATH."""

import asyncio
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from kandev.core.text import new_id
from kandev_workflow.workspaces import update_workspace
from kandev_worktrees.folders import prepare_folder
from kandev_worktrees.setup import set_up
from tests.support.machine import program
from tests.support.queues import LocalProject
from tests.support.registry import Registry
from tests.support.repositories import Checkout


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def go(packages, url):
    module = "module example.test/one\n"
    packages.write({"v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'})
    files = {"go.mod": module, "one.go": "package one\n"}
    write_zip(packages.folder / "v1.0.0.zip", {f"example.test/one@v1.0.0/{name}": files[name] for name in files})
    project = {"go.mod": "module app\nrequire example.test/one v1.0.0\n"}
    project["app.go"] = 'package app\nimport _ "example.test/one"\n'
    return project, f"export GOPROXY={url}/files GOSUMDB=off; go mod tidy; go build .; go mod verify"


def gradle(packages, url):
    write_zip(packages.folder / "one-1.jar", {"one.txt": "one"})
    pom = "<project><groupId>test</groupId><artifactId>one</artifactId><version>1</version></project>"
    packages.write({"one-1.pom": pom})
    home = Path(shutil.which("gradle")).resolve().parents[1]
    with zipfile.ZipFile(packages.folder / "gradle-bin.zip", "w") as archive:
        for path in [home, *home.rglob("*")]:
            archive.write(path, path.relative_to(home.parent))
    with zipfile.ZipFile(next(home.glob("lib/plugins/gradle-wrapper-main-*.jar"))) as plugin:
        wrapper = plugin.extract("gradle-wrapper.jar", packages.folder)
    build = f"""repositories {{ maven {{ url = "{url}/files"; allowInsecureProtocol = true }} }}
        configurations {{ own }}
        dependencies {{ own "test:one:1" }}
        assert configurations.own.singleFile.length()"""
    project = {"settings.gradle": "", "build.gradle": build, "wrapper/gradle-wrapper.jar": Path(wrapper).read_bytes()}
    project["wrapper/gradle-wrapper.properties"] = f"distributionUrl={url}/files/gradle-bin.zip"
    return project, "java -jar wrapper/gradle-wrapper.jar --no-daemon --quiet help"


def yarn(packages, url):
    packages.write({"package/package.json": '{"name": "one", "version": "1.0.0"}', "package/index.js": ""})
    subprocess.run(["tar", "czf", "one-1.0.0.tgz", "package"], cwd=packages.folder, check=True)
    project = {"package.json": '{"dependencies": {"one": "1.0.0"}}', "yarn.lock": ""}
    rules = "unsafeHttpWhitelist: [localhost]\nenableTelemetry: false\nnpmMinimalAgeGate: 0"
    project[".yarnrc.yml"] = f"npmRegistryServer: {url}/npm\n{rules}"
    return project, "yarn install --no-immutable; yarn node -e 'require(\"one\")'"


@pytest.mark.parametrize("make", [go, gradle, yarn])
def test_a_second_task_downloads_nothing(admin, tmp_path, settings, make):
    program(make.__name__, make.__name__)
    settings.WORKTREES = tmp_path / "worktrees"
    packages = Checkout(tmp_path / "packages")
    # The registry lists npm's tarballs as it starts, and its address is known only then.
    yarn(packages, "")
    with Registry(packages.folder) as registry:
        files, command = make(packages, registry.url)
        local = LocalProject(admin, Checkout.create(tmp_path / "app", files).folder)
        update_workspace(local.workspace, sandbox=True, setup_command=command, allowed_hosts=[registry.host])
        counts = []
        for _task in range(2):
            asyncio.run(set_up(prepare_folder(local.task().pk), new_id(), print))
            counts.append(len(registry.downloads))
    assert 0 < counts[0] == counts[1], registry.downloads
