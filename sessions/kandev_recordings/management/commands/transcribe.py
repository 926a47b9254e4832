import io
import sys
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from kandev.core.errors import Refusal
from kandev_recordings.errors import ModelUnavailable
from kandev_recordings.extra import require_audio
from kandev_recordings.languages import clean_language
from kandev_recordings.transcription.transcriber import NO_MODEL


class Command(BaseCommand):
    help = "Print the words of an audio or video file, a sentence a line, and store nothing."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="- reads standard input")
        parser.add_argument("--language", default="", help="such as en or de; detected by default")

    def handle(self, *args: str, file: str, language: str, **options: Any) -> None:
        try:
            require_audio()
            from kandev_recordings.storage.media import Decoder, probe
            from kandev_recordings.transcription.model_store import load_model
            from kandev_recordings.transcription.whisper import transcribe

            code = clean_language(language)
            with io.BytesIO(sys.stdin.buffer.read()) if file == "-" else Path(file).open("rb") as source:
                for step in transcribe(load_model(), Decoder(source, joins=probe(source).joins), code):
                    for sentence in step.sentences:
                        self.stdout.write(sentence.text)
        except ModelUnavailable as problem:
            raise CommandError(str(problem), returncode=NO_MODEL) from None
        except (OSError, Refusal) as error:
            raise CommandError(str(error)) from None
