"""Starting a process that shares its install with others."""

import asyncio
import os
import sys
from collections.abc import Iterable

from django.conf import settings
from django.core.files.storage import default_storage
from django.core.management import CommandError
from django.db import connection

from kandev.core.schema import migrate
from kandev.server.copy_detection import take_over_if_copied
from kandev.server.lifecycle import Loop, run_loops, until_signalled

# Keys that each machine generated for itself would differ.
SHARED_SETTINGS = ["KANDEV_DATABASE_URL", "KANDEV_REDIS_URL", "KANDEV_SECRET_KEY", "KANDEV_AUDIO_KEY"]


def require_shared_settings(command: str) -> None:
    if unset := [name for name in SHARED_SETTINGS if not os.environ.get(name, "").strip()]:
        raise CommandError(
            f"`{command}` is for several machines, which share PostgreSQL, Redis and their keys. "
            f"Set {', '.join(unset)}. On one machine, `kandev serve` does everything."
        )
    if not settings.S3_BUCKET:
        print(f"KANDEV_S3_BUCKET is not set, so every machine must share {settings.MEDIA_ROOT}.", file=sys.stderr)


def connect() -> None:
    """Connect to every configured service and migrate, so that a wrong address fails at start-up and not in a job."""
    if settings.S3_BUCKET:
        _reach_bucket()
    if settings.REDIS_URL:
        from kandev.server.relay import Relay

        _reach_redis(settings.REDIS_URL)
        Relay().start()
    migrate()
    take_over_if_copied()


def run_worker(command: str, loops: Iterable[Loop]) -> None:
    """Start up and run these loops until signalled, in a process that serves no requests."""
    require_shared_settings(command)
    connect()
    connection.close()
    print(f"`{command}` is at work.", flush=True)
    asyncio.run(until_signalled(lambda: run_loops(loops)))


def _reach_redis(url: str) -> None:
    import redis

    try:
        with redis.Redis.from_url(url, socket_timeout=5, socket_connect_timeout=5) as client:
            client.ping()
    except (redis.RedisError, TypeError, ValueError) as error:
        raise CommandError(f"Cannot reach Redis ({error}). Check KANDEV_REDIS_URL.") from None


def _reach_bucket() -> None:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        default_storage.listdir("probe")
    except (BotoCoreError, ClientError, ValueError) as error:
        raise CommandError(f"Cannot list the S3 bucket ({error}). Check the KANDEV_S3_* settings.") from None
