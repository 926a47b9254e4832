from django.conf import settings
from django.core.management import CommandError
from filelock import BaseFileLock, FileLock, Timeout


def lock_data_folder() -> BaseFileLock:
    """Lock the data folder against other servers, for as long as the returned lock is kept."""
    lock = FileLock(settings.HOME / "serve.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise CommandError(
            f"Another Kandev is serving {settings.HOME}. Stop it, or set KANDEV_HOME to another folder."
        ) from None
    return lock
