import re
from datetime import datetime, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.utils.translation import gettext as _
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from kandev.core.api import Items, Text, Time
from kandev.core.converters import ID_PATTERN
from kandev.core.zones import find_zone
from kandev_recordings.display.status import State
from kandev_recordings.limits import MAX_SPEAKERS, MAX_VOICES
from kandev_recordings.models import ANY_NUMBER, ImportedFile
from kandev_sessions.models import Track
from kandev_sessions.serializers import OptionalText, RawText, SessionSerializer


class Id(Text):
    def to_internal_value(self, data: Any) -> str:
        if not re.fullmatch(ID_PATTERN, text := super().to_internal_value(data)):
            raise serializers.ValidationError(_("Use at most 64 letters, digits, hyphens and underscores."))
        return text


class Moment(Time):
    def __init__(self, required: bool = False) -> None:
        super().__init__(required=required, allow_null=not required)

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


@extend_schema_field(
    {"oneOf": [{"type": "string", "enum": ["auto"]}, {"type": "integer", "minimum": 1, "maximum": MAX_VOICES}]}
)
class Voices(serializers.Field[int, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> int:
        choices = {"auto": ANY_NUMBER} | {str(number): number for number in range(1, MAX_VOICES + 1)}
        if (voices := choices.get(str(data).strip())) is None:
            raise serializers.ValidationError(_("Give “auto”, or a number from 1 to %d.") % MAX_VOICES)
        return voices


class Terms(RawText):
    def __init__(self) -> None:
        super().__init__(
            required=False, help_text="Names and terms to expect, with commas or line breaks between them."
        )


@extend_schema_field(str)
class Zone(serializers.Field[tzinfo, Any, Any, Any]):
    def __init__(self) -> None:
        super().__init__(required=False, help_text="Such as Europe/Lisbon. UTC by default.")

    def to_internal_value(self, data: Any) -> tzinfo:
        if (name := find_zone(str(data) or "UTC")) is None:
            raise serializers.ValidationError(_("Give the name of a time zone, such as Europe/Lisbon."))
        return ZoneInfo(name)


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
    language = Language()
    voices = Voices(required=False)
    terms = Terms()


class RequeueSerializer(serializers.Serializer[Any]):
    language = Language()
    terms = Terms()
    corrections = serializers.IntegerField(
        required=False, min_value=0, help_text="How many may be discarded. 0 by default."
    )


class VoicesSerializer(serializers.Serializer[Any]):
    voices = Voices()
    discard = Items(child=Id(), default=list, max_length=MAX_SPEAKERS, help_text="Voices that may be removed, by id.")


class MergeSerializer(serializers.Serializer[Any]):
    into = Id()


class DateSerializer(serializers.Serializer[Any]):
    started_at = Moment(required=True)


class WaveformSerializer(serializers.Serializer[Any]):
    peaks = serializers.ListField(child=serializers.IntegerField())


class SentenceSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="segment_id")
    discord_user_id = Text(source="speaker.speaker_id")
    started_at = Time(source="start")
    ended_at = Time(source="end")
    text = Text()
    corrected = serializers.BooleanField()


class SentencesSerializer(serializers.Serializer[Any]):
    sentences = SentenceSerializer(many=True)


class CorrectionSerializer(serializers.Serializer[Any]):
    text = RawText(required=False)
    discord_user_id = Id(source="speaker_id", required=False)
    previous_text = RawText(required=False, help_text="Refuse a new text unless the sentence still has this one.")


class DetailsSerializer(serializers.Serializer[Any]):
    title = OptionalText(required=False)
    started_at = Moment()
    language = Language()
    voices = Voices(required=False)
    terms = Terms()
    time_zone = Zone()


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
    voices = Voices(required=False)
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


class VoiceSerializer(serializers.Serializer[Any]):
    discord_user_id = Text(source="speaker_id")
    display_name = Text(source="__str__")


class TrackStatusSerializer(serializers.Serializer[Any]):
    discord_user_id = Text(source="track.speaker_id")
    state = Text(source="track.state", help_text=", ".join(Track.State.values))
    audio_available = serializers.BooleanField(source="track.has_audio")
    running = serializers.BooleanField()
    failure = Text(allow_null=True)
    voices_progress = serializers.FloatField(allow_null=True)
    voices_failure = Text(allow_null=True)
    voices_alternative = serializers.IntegerField(allow_null=True, help_text="A number that is nearly as likely.")
    voices_at_stake = VoiceSerializer(many=True, help_text="Nothing was changed, since these would have been removed.")


class StatusSerializer(serializers.Serializer[Any]):
    state = Text(help_text=", ".join(State.values))
    progress = serializers.FloatField(allow_null=True)
    waits_for_model = serializers.BooleanField()
    model_problem = Text(allow_null=True)
    voices_pending = serializers.BooleanField()
    terms = Text()
    tracks = TrackStatusSerializer(many=True)
    files = ImportedFileSerializer(many=True, source="session.imported_files")
