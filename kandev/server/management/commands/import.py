import io
from dataclasses import fields
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError, CommandParser
from rest_framework.exceptions import ValidationError
from tqdm import tqdm

from kandev.accounts.models import User
from kandev.core.api import as_invalid, validated
from kandev.core.errors import Refusal
from kandev.core.schema import migrate
from kandev_recordings.intake.imports import Details, import_file
from kandev_recordings.models import Job
from kandev_recordings.serializers import DetailsSerializer
from kandev_sessions.models import Session


class Metered(io.FileIO):
    """Moves a progress bar as the file is read through. A look at its end does not count."""

    bar: Any

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        if start <= self.bar.n + 2**20:
            self.bar.update(max(0, start + count - self.bar.n))
        return count


class Command(BaseCommand):
    help = "Make a recording of each file: audio, video, subtitles, or a zip of those."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", metavar="FILE", nargs="+", type=Path)
        parser.add_argument("--user", required=True, help="the account that the recordings belong to")
        parser.add_argument("--title")
        parser.add_argument("--started-at", help="ISO 8601; by default the time in the file's name, or now")
        parser.add_argument("--language", help="such as en or de; detected by default")
        parser.add_argument("--voices", help="how many a single track has; auto by default")
        parser.add_argument("--terms", help="names and terms to expect, with commas between them")
        parser.add_argument("--time-zone", help="of the time in a file's name, such as Europe/Lisbon; UTC by default")

    def handle(self, *args: str, files: list[Path], user: str, **options: Any) -> None:
        given = {one.name: options[one.name] for one in fields(Details) if options.get(one.name)}
        try:
            details = Details(**validated(DetailsSerializer, given))
        except ValidationError as error:
            raise CommandError(as_invalid(error).message) from None
        migrate()
        maker = User.objects.filter(username=user, is_active=True).first()
        if maker is None:
            raise CommandError(f"There is no active account named {user}. Create it with: kandev adduser {user}")
        made = [session for path in files if (session := self._import(maker, path, details))]
        if Job.objects.filter(track__session__in=made).exists():
            self.stdout.write("Audio is transcribed while `kandev serve` or `kandev transcriber` runs.")
        if len(made) < len(files):
            raise CommandError(f"{len(files) - len(made)} of {len(files)} files were not imported.")

    def _import(self, maker: User, path: Path, details: Details) -> Session | None:
        try:
            with (
                Metered(path) as file,
                tqdm(desc=path.name, total=path.stat().st_size, unit="B", unit_scale=True, disable=None) as file.bar,
            ):
                session = import_file(maker, io.BufferedReader(file), path.name, details)
        except IsADirectoryError:
            self.stderr.write(f"{path}: This is a folder. Zip it, or name the files in it.")
        except (OSError, Refusal) as error:
            self.stderr.write(f"{path}: {getattr(error, 'strerror', None) or error}")
        else:
            self.stdout.write(f"{path}: {settings.PUBLIC_URL or ''}/sessions/{session.pk}")
            for one in session.imported_files.all():
                self.stdout.write(
                    f"  {'used' if one.used else 'skipped'}: {one.name} {one.get_note_display()}".rstrip()
                )
            return session
        return None
