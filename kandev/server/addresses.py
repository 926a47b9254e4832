"""The address that `kandev serve` listens on, and the one that it tells people."""

from django.conf import settings
from django.core.management.base import CommandError, CommandParser, OutputWrapper

from kandev.accounts.people import setup_secret

EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "[::1]"}


def add_arguments(parser: CommandParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="other than loopback, it needs KANDEV_PUBLIC_URL")
    parser.add_argument("--port", type=int, default=8000)


def local_name(host: str, port: int, stderr: OutputWrapper) -> str:
    """Return the host's name for a local browser. Kandev answers only to loopback and its public name."""
    name = EVERY_ADDRESS.get(host) or (f"[{host}]" if ":" in host else host)
    advice = "Set KANDEV_PUBLIC_URL to the address that people will open, such as"
    if not settings.PUBLIC_URL and name not in settings.LOOPBACK_HOSTS:
        raise CommandError(f"{advice} http://{name}:{port}, or https://… behind a TLS proxy.")
    if not settings.PUBLIC_URL and host in EVERY_ADDRESS:
        stderr.write(f"Kandev answers only as localhost. {advice} https://kandev.example.")
    return name


def welcome(name: str, port: int) -> str:
    url, secret = settings.PUBLIC_URL or f"http://{name}:{port}", setup_secret()
    return f"Kandev is at {url}" + (f"\nCreate the admin account at {url}/setup/{secret}" if secret else "")
