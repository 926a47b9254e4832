import re
from datetime import datetime
from typing import Any

from django.utils.translation import gettext as _
from rest_framework import serializers

from kandev.core.api import Items, Text, Time
from kandev.core.converters import ID_PATTERN
from kandev_recordings.limits import MAX_SPEAKERS
from kandev_recordings.models import ImportedFile
from kandev_recordings.showing.status import State
from kandev_sessions.models import Track
from kandev_sessions.serializers import OptionalText, RawText, SessionSerializer


class Id(Text):
    def to_internal_value(self, data: Any) -> str:
        if not re.fullmatch(ID_PATTERN, text := super().to_internal_value(data)):
            raise serializers.ValidationError(_("Use at most 64 letters, digits, hyphens and underscores."))
        return text


class Moment(Time):
    def __init__(self) -> None:
        super().__init__(required=False, allow_null=True)

    def to_internal_value(self, value: Any) -> datetime:
        # In a query string that was not escaped, the plus of +02:00 arrives as a space.
        text: Any = re.sub(r"(T[\d:.]+) (?=\d\d)", r"\1+", value) if isinstance(value, str) else value
        moment = super().to_internal_value(text)
        if not 1970 <= moment.year < 3000:
            raise serializers.ValidationError(_("Give a time after 1970 and before the year 3000."))
        return moment


class Language(Text):
    def __init__(self) -> None:
        super().__init__(required=False, allow_blank=True, help_text="Such as en or de. Blank detects it.")


class SpeakerSerializer(serializers.Serializer[Any]):
    discord_user_id = Id(source="speaker_id")
    display_name = RawText()
    username = Text(required=False, allow_null=True, help_text="The account to link, which can then open it.")


class OpeningSerializer(serializers.Serializer[Any]):
    channel_name = OptionalText(required=False)
    started_at = Moment()
    participants = Items(child=SpeakerSerializer(), max_length=MAX_SPEAKERS)


class ClosingSerializer(serializers.Serializer[Any]):
    ended_at = Moment()


class RequeueSerializer(serializers.Serializer[Any]):
    language = Language()


class DetailsSerializer(serializers.Serializer[Any]):
    title = OptionalText(required=False)
    started_at = Moment()
    language = Language()


class ImportSerializer(DetailsSerializer):
    """Give either `file` or `upload_id`."""

    file = serializers.FileField(required=False, allow_empty_file=True)
    upload_id = Id(required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("file" in attrs) == ("upload_id" in attrs):
            raise serializers.ValidationError(_("Send either a multipart “file” or an “upload_id”."))
        return attrs


class ImportedFileSerializer(serializers.Serializer[Any]):
    name = Text()
    used = serializers.BooleanField()
    code = OptionalText(source="note", help_text=", ".join(ImportedFile.Note.values))
    note = OptionalText(source="get_note_display")


class ImportedSerializer(SessionSerializer):
    """The session, and what became of each file."""

    files = ImportedFileSerializer(many=True, source="imported_files")


class AudioQuery(serializers.Serializer[Any]):
    started_at = Moment()
    language = Language()
    display_name = RawText(default="", help_text="Adds a speaker who was not listed.")


class OffsetQuery(serializers.Serializer[Any]):
    offset = serializers.IntegerField(min_value=0, help_text="How many bytes the server has already.")


class ReceivedSerializer(serializers.Serializer[Any]):
    received = serializers.IntegerField()


class UploadSerializer(serializers.Serializer[Any]):
    id = Text(source="pk", read_only=True)
    name = Text(max_length=1024)
    size = serializers.IntegerField(min_value=0)
    received = serializers.IntegerField(source="blob.size", read_only=True)


class SpeakerChangeSerializer(serializers.Serializer[Any]):
    display_name = RawText(required=False)
    username = Text(required=False, allow_null=True, allow_blank=True, help_text="Null removes the link.")


class SharesSerializer(serializers.Serializer[Any]):
    usernames = Items(child=Text(), max_length=MAX_SPEAKERS)


class TrackStatusSerializer(serializers.Serializer[Any]):
    discord_user_id = Text(source="track.speaker_id")
    state = Text(source="track.state", help_text=", ".join(Track.State.values))
    audio_available = serializers.BooleanField(source="track.has_audio")
    running = serializers.BooleanField()
    failure = Text(allow_null=True)


class StatusSerializer(serializers.Serializer[Any]):
    state = Text(help_text=", ".join(State.values))
    progress = serializers.FloatField(allow_null=True)
    waits_for_model = serializers.BooleanField()
    model_problem = Text(allow_null=True)
    tracks = TrackStatusSerializer(many=True)
    files = ImportedFileSerializer(many=True, source="session.imported_files")
