import contextlib
import shlex
import subprocess
import time
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from kandev.core import http
from kandev.core.schema import migrate
from kandev.server import addresses, service_files, web
from kandev.server.folder_lock import lock_data_folder

START_SECONDS = 60


class Command(BaseCommand):
    help = "Keep Kandev running as you, with this shell's PATH and KANDEV_ settings. Install again to change them."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["install", "remove"])
        addresses.add_arguments(parser)

    def handle(self, *args: str, action: str, host: str, port: int, **options: Any) -> None:
        name = addresses.local_name(host, port, self.stderr)
        service = service_files.describe_service(["--host", host, "--port", str(port)])
        if service.path.exists():
            failure_of(service.stop)
        elif action == "remove":
            raise CommandError(f"No service is installed: there is no {service.path}.")
        if action == "remove":
            service.path.unlink()
            self.stdout.write("The service is stopped and removed. Your data is untouched.")
            return

        try:
            # The service would meet the same obstacles, and name them only in its log.
            with contextlib.closing(web.bind(host, port)):
                lock = lock_data_folder()
                migrate()
                lock.release()
        except CommandError:
            # The one that was installed goes on.
            for command in service.start if service.path.exists() else ():
                failure_of(command)
            raise
        service.path.parent.mkdir(parents=True, exist_ok=True)
        service.path.unlink(missing_ok=True)
        # The settings may hold keys.
        service.path.touch(mode=0o600)
        service.path.write_bytes(service.content)
        for command in service.start:
            if failure := failure_of(command):
                raise CommandError(f"Wrote {service.path}, but {failure} To run without a service: kandev serve")
        if service.linger and (failure := failure_of(service.linger)):
            self.stderr.write(f"It will stop when you log out, because {failure} Run that command with sudo.")
        if not comes_up(f"http://{name}:{port}/healthz"):
            raise CommandError(f"The service does not answer. Read why with: {service.show_log}")
        self.stdout.write(addresses.welcome(name, port))
        self.stdout.write(f"The service is {service.path}. For its log, run: {service.show_log}")


def failure_of(command: service_files.Command) -> str:
    """Run the command, and return a sentence that says how it failed. Empty if it did not."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except OSError as error:
        return f"`{shlex.join(command)}` cannot run: {error.strerror}."
    return f"`{shlex.join(command)}` failed: {done.stderr.strip().rstrip('.')}." if done.returncode else ""


def comes_up(url: str) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(http.NoAnswer):
            request = http.Request("GET", url, use_proxy=False)
            return http.call(request, seconds=START_SECONDS, max_bytes=4096).status == 200
        time.sleep(0.2)
    return False
