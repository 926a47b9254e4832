"""Reads KANDEV_* settings. A bad value is one line that names it, and never shows it."""

import os
import re
import secrets
from collections.abc import Callable
from importlib.util import find_spec
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port
from filelock import FileLock

T = TypeVar("T")


def setting(name: str, parse: Callable[[str], T], expected: str) -> T | None:
    """Parse an environment variable, or return None if it is unset or empty."""
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else None
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be {expected}.") from None


def seconds_or(name: str, default: float) -> float:
    """Read a number of seconds, or the default if it is invalid: a display setting is no reason to refuse to start."""
    try:
        seconds = float(os.environ.get(name, ""))
    except ValueError:
        return default
    return seconds if 0 <= seconds < 2**31 else default


def folder(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError:
        raise ValueError from None


def create_data_folder() -> Path:
    home = setting("KANDEV_HOME", folder, "a folder") or folder(platformdirs.user_data_dir("kandev"))
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"KANDEV_HOME must be a folder that you own ({home}: {error.strerror}).") from None
    return home


def ensure_key(path: Path) -> str:
    """Read the key in this file, and create the file on first use."""
    with FileLock(path.with_name("keys.lock")):
        if not path.exists():
            draft = path.with_suffix(".new")
            draft.touch(mode=0o600)
            with draft.open("w") as file:
                file.write(secrets.token_urlsafe(48))
                file.flush()
                os.fsync(file.fileno())
            draft.rename(path)
    return path.read_text().strip()


def long_key(text: str) -> str:
    if len(text) < 32:
        raise ValueError
    return text


def count(text: str) -> int:
    if not 0 <= int(text) < 2**31:
        raise ValueError
    return int(text)


def email(text: str) -> str:
    if not re.fullmatch(r"[^\s@:]+@[\w-]+(\.[\w-]+)+", address := text.removeprefix("mailto:")):
        raise ValueError
    return address


def one_of(*choices: str) -> Callable[[str], str]:
    return lambda text: choices[choices.index(text.lower())]


def origin(text: str) -> str:
    """Normalise a URL to the form in which a browser writes it in an Origin header."""
    url = urlsplit(text.lower())
    default_port = {"http": 80, "https": 443}.get(url.scheme)
    if not default_port or not url.hostname or url.port == 0 or url.username or url.path.strip("/") or url.query:
        raise ValueError
    # Django would answer to no such name, as one with an underscore.
    if not split_domain_port(url.netloc)[0]:
        raise ValueError
    return f"{url.scheme}://{url.netloc.removesuffix(f':{default_port}')}"


def app_url(public_url: str | None) -> str | None:
    url = setting("KANDEV_APP_URL", _domain, "a URL with a domain name and no path, such as https://apps.example")
    if url and not public_url:
        raise ImproperlyConfigured("KANDEV_APP_URL needs KANDEV_PUBLIC_URL, where people sign in.")
    # A script in an app could set cookies for each domain above its own.
    shorter, longer = sorted((f".{urlsplit(each or '').hostname}" for each in (url, public_url)), key=len)
    if url and longer.endswith(shorter):
        raise ImproperlyConfigured("KANDEV_APP_URL needs a domain apart from that of KANDEV_PUBLIC_URL.")
    return url


def _domain(text: str) -> str:
    """Parse an origin whose host is a domain name, and so can have subdomains."""
    url = origin(text)
    if not re.fullmatch(r"[a-z\d.-]*[a-z][a-z\d-]*", urlsplit(url).hostname or ""):
        raise ValueError
    return url


def networks(text: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(word, strict=False) for word in text.replace(",", " ").split()]


def url_of(*schemes: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        url = urlsplit(text)
        if url.scheme not in schemes or url.port == 0 or not (url.hostname or url.scheme == "unix"):
            raise ValueError
        return text

    return parse


def require_cluster_extra(name: str, module: str) -> None:
    if find_spec(module) is None:
        raise ImproperlyConfigured(f"{name} needs the cluster extra. In Kandev's folder: pip install '.[cluster]'")


def s3_options() -> dict[str, Any]:
    """Build the options for django-storages. What is unset here, boto3 looks for in its usual places."""
    require_cluster_extra("KANDEV_S3_BUCKET", "storages")
    from botocore.config import Config

    endpoint = setting("KANDEV_S3_ENDPOINT_URL", url_of("http", "https"), "a URL such as https://s3.example")
    return {
        "endpoint_url": endpoint,
        "region_name": setting("KANDEV_S3_REGION", str, "text"),
        "access_key": setting("KANDEV_S3_ACCESS_KEY_ID", str, "text"),
        "secret_key": setting("KANDEV_S3_SECRET_ACCESS_KEY", str, "text"),
        "location": (setting("KANDEV_S3_PREFIX", str, "text") or "").strip("/"),
        # By default a file that is opened is held in memory, whatever its size.
        "max_memory_size": 8 * 2**20,
        "client_config": Config(
            connect_timeout=5,
            retries={"mode": "standard"},
            # Stores other than Amazon's seldom have a host name per bucket, or its newer checksums.
            s3={"addressing_style": "path" if endpoint else "auto"},
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        ),
    }


def postgresql(text: str) -> dict[str, Any]:
    if urlsplit(text).scheme not in ("postgres", "postgresql"):
        raise ValueError
    database: dict[str, Any] = environ.Env.db_url_config(text)
    if not database["NAME"]:
        raise ValueError
    return database
