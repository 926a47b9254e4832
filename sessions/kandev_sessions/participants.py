"""Who was in a session."""

from collections.abc import Iterable
from dataclasses import dataclass

from kandev.core.accounts import User
from kandev_sessions.models import Session, Speaker, Track


@dataclass(frozen=True, slots=True)
class Participant:
    speaker_id: str
    display_name: str
    account: User | None = None

    @classmethod
    def of_track(cls, track: Track) -> "Participant":
        return cls(track.speaker_id, track.display_name, track.linked_account)

    @classmethod
    def of_speaker(cls, speaker: Speaker) -> "Participant":
        return cls(speaker.speaker_id, str(speaker), speaker.account)

    @classmethod
    def of_account(cls, account: User) -> "Participant":
        return cls(f"user-{account.pk}", account.username, account)


def members_of(session: Session) -> list[Participant]:
    members = session.task.workspace.members.all() if session.task else ()
    return [Participant.of_account(member) for member in sorted(members, key=lambda member: member.pk)]


def speakers_of(tracks: Iterable[Track], voices: Iterable[Speaker]) -> list[Participant]:
    """List each track's voices or, where none were told apart, the person whom the track stands for."""
    within: dict[int, list[Participant]] = {}
    for voice in voices:
        within.setdefault(voice.track_id, []).append(Participant.of_speaker(voice))
    return [one for track in tracks for one in within.get(track.pk) or [Participant.of_track(track)]]


def others_in(session: Session, user: User) -> list[Participant]:
    """List the workspace's members, or a recording's speakers and then its listeners, without `user`."""
    speakers = speakers_of(session.tracks.all(), session.speakers.all())
    linked = {speaker.account for speaker in speakers}
    accounts = [session.maker, *(share.user for share in session.shares.all())]
    accounts += [track.linked_account for track in session.tracks.all()]
    listeners = [
        Participant.of_account(account) for account in dict.fromkeys(accounts) if account and account not in linked
    ]
    return [one for one in [*members_of(session), *speakers, *listeners] if one.account != user]
