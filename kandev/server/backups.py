"""One zip of a SQLite install. docs/operations.md gives its layout, which every later version must still read."""

import contextlib
import json
import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import IO, cast

from django.conf import settings
from django.core.management import CommandError
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from filelock import FileLock

from kandev.core.api import iso
from kandev.core.encrypted import any_unreadable
from kandev.core.errors import Refusal
from kandev.core.files import sync_to_disk
from kandev.core.schema import migrate
from kandev.server.folder_lock import lock_data_folder
from kandev.server.passphrases import SALT_BYTES, SHORTEST, Encrypting, ask_passphrase, decrypt
from kandev.server.takeover import take_over
from kandev_recordings.models import Audio
from kandev_recordings.storage.blobs import open_blob
from kandev_recordings.storage.encryption import Damaged
from kandev_worktrees import bundles
from kandev_worktrees.folders import exchange_and_open_git
from kandev_worktrees.kept_files import pack_kept_files, unpack_kept_files
from kandev_worktrees.models import Worktree
from kandev_worktrees.repository_lock import writing_to
from kandev_worktrees.top_files import save_top

FORMAT = 1
# A manifest, and a whole archive of format 1 as one encrypted member.
ENCRYPTED_FORMAT, CIPHER, ENCRYPTED = 2, "scrypt-aes-gcm", "archive.encrypted"
MANIFEST, DATABASE, FILES = "kandev-backup.json", "kandev.sqlite3", "files"
KEYS = {"secret.key": "SECRET_KEY", "audio.key": "AUDIO_KEY"}
# Inside the folder of stored files, because a hard link cannot cross file systems.
SNAPSHOT = ".backup"


def back_up(target: Path, *, passphrase: str | None = None) -> None:
    _require_sqlite("pg_dump")
    if passphrase is not None and len(passphrase) < SHORTEST:
        raise CommandError(f"A passphrase needs at least {SHORTEST} characters.")
    if not Path(connection.settings_dict["NAME"]).exists():
        raise CommandError(f"There is no database in {settings.HOME}. Check KANDEV_HOME.")
    if target.exists() and _manifest(target) is None:
        raise CommandError(f"{target} exists and is not a Kandev backup. Name another file.")
    draft = target.with_name(f"{target.name}.partial")
    try:
        with FileLock(settings.HOME / "backup.lock"), _scratch(Path(settings.MEDIA_ROOT) / SNAPSHOT) as snapshot:
            try:
                draft.touch(mode=0o600)
                _take_snapshot(snapshot)
                missed = _save_work(snapshot / bundles.FOLDER)
                _write_archive(snapshot, draft, passphrase)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)
        sync_to_disk(target.parent)
    except (OSError, sqlite3.Error) as error:
        raise CommandError(f"Cannot write the backup ({error}).") from None
    if not _key_opens_audio():
        raise CommandError(
            f"Wrote {target}, but its key does not open the newest audio. Back up with the server's KANDEV_AUDIO_KEY."
        )
    if not _key_opens_secrets():
        raise CommandError(
            f"Wrote {target}, but its key does not open the stored secrets. Back up with the server's KANDEV_AUDIO_KEY."
        )
    if missed:
        raise CommandError("\n".join([f"Wrote {target}, but without the work in these folders:", *missed]))


def _key_opens_secrets() -> bool:
    # The backup before an upgrade finds a database that is not migrated yet.
    return not (_is_migrated() and any_unreadable())


def _is_migrated() -> bool:
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def _save_work(folder: Path) -> list[str]:
    """Bundle each worktree's work into the folder, and return the failures. One failure does not stop the rest."""
    if not _is_migrated():
        advice = "Start this version of Kandev once, and back up again."
        return [f"{settings.WORKTREES}: {advice}"] if any(settings.WORKTREES.glob("[!.]*")) else []
    folder.mkdir()
    missed = []
    for worktree in Worktree.objects.filter(task__isnull=False).exclude(path=""):
        target = folder / bundles.bundle_name(worktree)
        try:
            save_top(worktree, folder)
            pack_kept_files(worktree, folder)
            if (waiting := bundles.restored_bundle(worktree)) and not worktree.is_ready_on_disk:
                for saved in waiting.parent.glob(f"{waiting.stem}.*"):
                    shutil.copyfile(saved, folder / saved.name)
            elif worktree.was_created:
                with writing_to(worktree.repository_path) as repository:
                    bundles.save_work(repository, exchange_and_open_git(worktree), worktree, target)
        except Refusal as error:
            missed.append(f"{worktree.path}: {error}")
    return missed


def _key_opens_audio() -> bool:
    """Check that the key decrypts the newest audio. Run from cron, the command may have generated a key of its own."""
    try:
        for newest in Audio.objects.order_by("-uploaded_at")[:1]:
            open_blob(newest.blob).read(1)
    except Damaged:
        return False
    return True


def _take_snapshot(snapshot: Path) -> None:
    with contextlib.closing(sqlite3.connect(connection.settings_dict["NAME"], timeout=30)) as reader:
        # Writers wait only while the files are linked. A file is stored before its row is committed and deleted after
        # nothing needs it, so these are the files that the reader's rows refer to.
        with transaction.atomic():
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM sqlite_master")
            _link_files(snapshot / FILES)
        with contextlib.closing(sqlite3.connect(snapshot / DATABASE)) as copy:
            reader.backup(copy)


def _link_files(links: Path) -> None:
    for folder, subfolders, names in os.walk(settings.MEDIA_ROOT, followlinks=True):
        subfolders[:] = set(subfolders) - {SNAPSHOT}
        mirror = links / Path(folder).relative_to(settings.MEDIA_ROOT)
        mirror.mkdir()
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                (mirror / name).hardlink_to(Path(folder, name))


def _write_archive(snapshot: Path, path: Path, passphrase: str | None) -> None:
    with path.open("wb") as file:
        if passphrase is None:
            _write_members(snapshot, file)
        else:
            with zipfile.ZipFile(file, "w") as outer:
                outer.writestr(MANIFEST, _describe(format=ENCRYPTED_FORMAT, cipher=CIPHER))
                # As a stream, so that nothing plain ever reaches the target's disk.
                with outer.open(ENCRYPTED, "w", force_zip64=True) as member:
                    stream = Encrypting(member, passphrase, os.urandom(SALT_BYTES))
                    _write_members(snapshot, cast(IO[bytes], stream))
                    stream.finish()
    sync_to_disk(path)


def _write_members(snapshot: Path, target: IO[bytes]) -> None:
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, _describe(format=FORMAT))
        for name, setting in KEYS.items():
            archive.writestr(name, getattr(settings, setting))
        archive.write(snapshot / DATABASE, DATABASE, zipfile.ZIP_DEFLATED, compresslevel=1)
        # Left as they are: most of their bytes are encrypted audio, or packed by git.
        for file in [*(snapshot / FILES).rglob("*"), *(snapshot / bundles.FOLDER).glob("*")]:
            archive.write(file, file.relative_to(snapshot))


def _describe(**kind: object) -> str:
    return json.dumps({**kind, "kandev": version("kandev"), "created_at": iso(timezone.now())})


def restore(source: Path, *, passphrase: str | None = None) -> int:
    """Restore a backup, and return how many queues were paused. Nothing is put in place until all of it is read."""
    _require_sqlite("pg_restore")
    manifest = _manifest(source)
    if manifest is None:
        raise CommandError(f"{source} is missing, cut short or not a Kandev backup.")
    if (manifest.get("format"), manifest.get("cipher")) not in ((FORMAT, None), (ENCRYPTED_FORMAT, CIPHER)):
        raise CommandError("A newer Kandev wrote this backup. Upgrade Kandev.")
    home, files = settings.HOME, Path(settings.MEDIA_ROOT)
    with contextlib.ExitStack() as stack:
        stack.callback(lock_data_folder().release)
        if (home / DATABASE).exists() or any(files.glob("[!.]*")):
            raise CommandError(f"{home} already holds data. Move it away, or set KANDEV_HOME to an empty folder.")
        if manifest["format"] == FORMAT:
            passphrase = None
        elif passphrase is None:
            passphrase = ask_passphrase()
        try:
            unpacked = stack.enter_context(_scratch(home / "restoring"))
            _unpack(source, unpacked, passphrase)
            paused = _migrate_and_take_over(unpacked / DATABASE)
            files.mkdir(exist_ok=True)
            for folder in (unpacked / FILES).glob("*"):
                shutil.move(folder, files)
            unpack_kept_files(unpacked / bundles.FOLDER)
            for bundle in (unpacked / bundles.FOLDER).glob("*"):
                (home / bundles.FOLDER).mkdir(exist_ok=True)
                bundle.replace(home / bundles.FOLDER / bundle.name)
            for name in KEYS:
                (unpacked / name).replace(home / name)
            os.sync()
            # A log that a deleted database left behind would be replayed into this one.
            for leftover in home.glob(f"{DATABASE}-*"):
                leftover.unlink()
            (unpacked / DATABASE).replace(home / DATABASE)
            sync_to_disk(home)
        except OSError as error:
            raise CommandError(f"Cannot restore the backup ({error}).") from None
    return paused


def _unpack(source: Path, folder: Path, passphrase: str | None) -> None:
    try:
        with contextlib.ExitStack() as stack:
            archive = stack.enter_context(zipfile.ZipFile(source))
            if passphrase is not None:
                plain = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                decrypt(stack.enter_context(archive.open(ENCRYPTED)), plain, passphrase)
                archive = stack.enter_context(zipfile.ZipFile(plain))
            if not {DATABASE, *KEYS} <= set(archive.namelist()):
                raise zipfile.BadZipFile("its database or keys are missing")
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
        raise CommandError(f"{source} is damaged ({error}). Use another backup.") from None
    for name in KEYS:
        (folder / name).chmod(0o600)
    if os.environ.get("KANDEV_AUDIO_KEY", "").strip() not in ("", (folder / "audio.key").read_text()):
        raise CommandError("KANDEV_AUDIO_KEY is not the key of this backup's audio. Unset it, and restore again.")


def _migrate_and_take_over(database: Path) -> int:
    connection.close()
    connection.settings_dict["NAME"] = database
    # A migration may encrypt secrets, and the key that was made for this empty folder is about to be replaced.
    settings.AUDIO_KEY = database.with_name("audio.key").read_text().strip()
    try:
        migrate()
        return take_over()
    finally:
        connection.close()


def _require_sqlite(tool: str) -> None:
    if connection.vendor != "sqlite":
        raise CommandError(f"This command is for SQLite, and KANDEV_DATABASE_URL names PostgreSQL. Use {tool}.")


def _manifest(path: Path) -> dict[str, object] | None:
    try:
        with zipfile.ZipFile(path) as archive:
            return dict(json.loads(archive.read(MANIFEST)))
    except (OSError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
        return None


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    # A run that was killed has left its own behind.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
