"""Reads KANDEV_* settings. A bad value is one line that names it, and never shows it."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ
import platformdirs
from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock

T = TypeVar("T")


def setting(name: str, parse: Callable[[str], T], expected: str) -> T | None:
    """The parsed value, or None if it is unset or empty."""
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else None
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be {expected}.") from None


def seconds_or(name: str, default: float) -> float:
    """For a setting that only shapes a display, and so is not worth refusing to start over."""
    try:
        seconds = float(os.environ.get(name, ""))
    except ValueError:
        return default
    return seconds if 0 <= seconds < 2**31 else default


def data_folder() -> Path:
    home = Path(os.environ.get("KANDEV_HOME") or platformdirs.user_data_dir("kandev")).expanduser().resolve()
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.chmod(0o700)
    except OSError as error:
        raise ImproperlyConfigured(f"KANDEV_HOME must be a folder that you own ({home}: {error.strerror}).") from None
    return home


def stored_key(path: Path) -> str:
    """The key in this file, which is generated on first use."""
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


def origin(text: str) -> str:
    """The URL as a browser writes it in an Origin header."""
    url = urlsplit(text.lower())
    default_port = {"http": 80, "https": 443}.get(url.scheme)
    if not default_port or not url.hostname or url.port == 0 or url.username or url.path.strip("/") or url.query:
        raise ValueError
    return f"{url.scheme}://{url.netloc.removesuffix(f':{default_port}')}"


def postgresql(text: str) -> dict[str, Any]:
    if urlsplit(text).scheme not in ("postgres", "postgresql"):
        raise ValueError
    database: dict[str, Any] = environ.Env.db_url_config(text)
    if not database["NAME"]:
        raise ValueError
    return database
