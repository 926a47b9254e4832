"""Runs before Django's settings load, so that no sample can reach a real install."""

import argparse
import os
import secrets
import sys
import tempfile
from pathlib import Path

import django
from django.core.management import CommandError, call_command


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("kandev demo", description="Serve samples from a folder that is deleted on exit.")
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args(arguments).port
    for name in [name for name in os.environ if name.startswith("KANDEV_") and not name.endswith("_MODEL")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="kandev-demo-", ignore_cleanup_errors=True) as folder:
        os.environ |= {"KANDEV_HOME": f"{folder}/data", "DJANGO_SETTINGS_MODULE": "kandev.settings"}
        os.environ["KANDEV_FORGE_POLL_SECONDS"] = "4"
        django.setup()
        try:
            _serve(Path(folder), port)
        except CommandError as error:
            sys.exit(f"kandev: {error}")


def _serve(folder: Path, port: int) -> None:
    from kandev.accounts.people import create_account
    from kandev.core.schema import migrate
    from kandev.demo.samples import add_samples

    migrate()
    # Any account has a shell, so even this one's password cannot be guessable.
    password = secrets.token_hex(6)
    add_samples(create_account("demo", password, admin=True), folder / "shop", f"http://127.0.0.1:{port}")
    print(f"Everything here is a sample. It is in {folder} until you press Ctrl+C.")
    print(
        "The agents, the forge, Radarr and the model that writes minutes are scripts. Notifications are printed here."
    )
    print(f"Sign in as demo, with the password {password}")
    call_command("serve", port=port)
