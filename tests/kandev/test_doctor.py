from tests.support.fake_github import FakeGitHub


def test_doctor_passes_a_sound_install_and_gives_a_cure_for_each_fault(project, tmp_path):
    server = project.server
    with FakeGitHub() as github:
        route = f"/api/workspaces/{project.workspace['id']}/forge"
        server.ok("PUT", route, kind="github", url=github.url, token=github.token)
        sound = server.command("doctor").splitlines()
        assert [line.split()[:2] for line in sound] == [
            ["ok", subject] for subject in ("Git:", "Sandbox", "Disk", "Workspace", "Agent", "Forge")
        ]

        project.add_agent("Gone\x1b[2J", command=["no-such-agent"])
        project.folder.rmdir()
        github.failure = (401, "Bad credentials", {})
        (programs := tmp_path / "programs").mkdir()
        (programs / "git").write_text("#!/bin/sh\necho git version 2.34.1\n")
        (programs / "git").chmod(0o755)
        done = server.run("doctor", PATH=programs)
    assert (done.returncode, "\x1b" in done.stdout, github.token in done.stdout) == (1, False, False)
    for cure in ("Install git 2.38", "bubblewrap", "is not a folder", "no-such-agent", "does not accept this token"):
        assert cure in done.stdout


def test_doctor_names_a_key_that_cannot_read_an_agents_variables(project):
    project.add_agent("Keyed", env={"API_KEY": "secret"})
    done = project.server.run("doctor", KANDEV_AUDIO_KEY="ab" * 32)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert "FAIL  Agent Keyed" in done.stdout
