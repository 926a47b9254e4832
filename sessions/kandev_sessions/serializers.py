from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from kandev.core.api import Choice, PageQuery, Text, Time
from kandev_sessions.assembly import Block
from kandev_sessions.models import MAX_DESCRIPTION_CHARS, MAX_TITLE_CHARS, Session, Track
from kandev_sessions.participants import Participant, others_in
from kandev_sessions.transcripts import Transcript

MAX_QUERY_CHARS = 100
AGENT_KEYS = ["task_id", "agent_id", "queue_incarnation_id", "state", "is_current", "role"]


class RawText(Text):
    """Text as it was typed, for the naming rules to clean and check."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_blank=True, trim_whitespace=False, **options)
        # DRF's check for surrogates quotes the character.
        self.validators.clear()


class OptionalText(RawText):
    """Empty text is shown as null."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_null=True, **options)

    def to_representation(self, value: str) -> Any:
        return value or None


class ParticipantSerializer(serializers.Serializer[Any]):
    discord_user_id = Text(source="speaker_id", help_text="A Discord id, or one such as speaker-1 or voice-2.")
    display_name = Text()
    external_user_id = Text(source="account.pk", allow_null=True, help_text="The linked account's.")
    external_display_name = serializers.SerializerMethodField()

    def get_external_display_name(self, participant: Participant) -> str | None:
        account = participant.account
        return (account.get_full_name() or account.username) if account else None


class TrackSerializer(serializers.Serializer[Track]):
    discord_user_id = Text(source="speaker_id")
    display_name = Text()
    audio_seconds = serializers.FloatField(allow_null=True)
    speech_seconds = serializers.FloatField(allow_null=True)
    segment_count = serializers.IntegerField(allow_null=True)
    sample_rate = serializers.IntegerField(allow_null=True)
    channels = serializers.IntegerField(allow_null=True)
    stored_bytes = serializers.IntegerField(allow_null=True, help_text="Its encrypted size.")


class SessionSerializer(serializers.Serializer[Any]):
    """An agent session or a recording. Only an agent session has the last five members."""

    id = Text()
    kind = Text(help_text=", ".join(Session.Kind.values))
    started_at = Time()
    ended_at = Time(allow_null=True)
    duration_seconds = serializers.FloatField(allow_null=True)
    channel_name = OptionalText(source="channel", help_text="For an agent's session, its task's title.")
    title = OptionalText()
    description = OptionalText()
    tags = serializers.SerializerMethodField()
    other_participants = serializers.SerializerMethodField()
    tracks = TrackSerializer(many=True)
    task_id = Text(required=False)
    agent_id = Text(required=False)
    queue_incarnation_id = Text(required=False)
    state = Text(required=False, help_text=", ".join(Session.State.values))
    is_current = serializers.BooleanField(required=False)
    role = Text(required=False, help_text="author, or reviewer for one that only judges the work and is never current.")

    def get_tags(self, session: Any) -> list[str]:
        return sorted(tag.text for tag in session.own_tags)

    @extend_schema_field(ParticipantSerializer(many=True))
    def get_other_participants(self, session: Session) -> Any:
        return ParticipantSerializer(others_in(session, self.context["user"]), many=True).data

    def to_representation(self, instance: Session) -> dict[str, Any]:
        data = super().to_representation(instance)
        return {key: value for key, value in data.items() if not (instance.is_recording and key in AGENT_KEYS)}


class SessionPageSerializer(serializers.Serializer[Any]):
    sessions = SessionSerializer(many=True)
    total = serializers.IntegerField()
    limit = serializers.IntegerField()
    offset = serializers.IntegerField()


class SessionQuery(PageQuery):
    q = Text(
        max_length=MAX_QUERY_CHARS,
        allow_blank=True,
        default="",
        help_text="One literal part of the title, description, channel, a participant's name or a tag. Never of a "
        "transcript.",
    )
    words = Text(max_length=MAX_QUERY_CHARS, allow_blank=True, default="", help_text="In any order, with any accents.")
    kind = Choice(Session.Kind.values, allow_blank=True, default="")
    tag = serializers.ListField(child=Text(), source="tags", default=list, help_text="All are required.")
    to = serializers.DateField(source="last_day", required=False, help_text="The last UTC day.")

    def get_fields(self) -> dict[str, Any]:
        first_day = serializers.DateField(source="first_day", required=False, help_text="The first UTC day.")
        return super().get_fields() | {"from": first_day}


class BlockSerializer(serializers.Serializer[Block]):
    discord_user_id = Text(source="speaker.speaker_id")
    display_name = Text(source="speaker.display_name")
    started_at = Time(source="start")
    text = Text()
    status = Text(required=False, help_text="For a prompt: sent, completed, stopped, failed or interrupted.")

    def to_representation(self, instance: Block) -> dict[str, Any]:
        data = super().to_representation(instance)
        return {key: value for key, value in data.items() if value or key != "status"}


class TranscriptSerializer(serializers.Serializer[Transcript]):
    session_id = Text(source="session.id")
    started_at = Time(source="session.started_at")
    ended_at = Time(source="session.ended_at", allow_null=True)
    audio_available = serializers.BooleanField()
    pending_tracks = serializers.IntegerField()
    failed_tracks = serializers.IntegerField()
    participants = ParticipantSerializer(many=True)
    blocks = BlockSerializer(many=True)


class SessionNameSerializer(serializers.Serializer[Any]):
    title = OptionalText(required=False, help_text=f"One line of at most {MAX_TITLE_CHARS} characters.")
    description = OptionalText(required=False, help_text=f"At most {MAX_DESCRIPTION_CHARS} characters.")


class NameChangeSerializer(SessionNameSerializer):
    previous_title = RawText(required=False, help_text="Refuse a new title unless it is still this one.")
    previous_description = RawText(required=False, help_text="Refuse a new description unless it is still this one.")


class ListChangeSerializer(serializers.Serializer[Any]):
    add = serializers.ListField(child=RawText(), max_length=1000, default=list)
    remove = serializers.ListField(child=RawText(), max_length=1000, default=list)


class TagsSerializer(serializers.Serializer[Any]):
    tags = serializers.ListField(child=RawText(), max_length=1000)


class TagCountSerializer(serializers.Serializer[Any]):
    tag = Text()
    sessions = serializers.IntegerField()


class TagCountsSerializer(serializers.Serializer[Any]):
    tags = TagCountSerializer(many=True)
