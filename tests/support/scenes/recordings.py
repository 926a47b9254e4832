"""Recordings, their sound and their minutes."""

from functools import cached_property

from kandev_minutes import jobs as minutes
from kandev_minutes.models import Writer
from kandev_minutes.writer import write
from kandev_recordings.models import Job
from kandev_recordings.transcription import jobs
from kandev_recordings.voices.attribution import Turn
from kandev_sessions.models import Speaker
from tests.support.scenes.tasks import Scene
from tests.support.transcriber import finish_words


class Recording(Scene):
    """Imported subtitles."""

    extension, kind, usernames, tags = "vtt", "decision", ["member"], ["budget"]
    participants = [{"discord_user_id": "1", "display_name": "Chair"}]
    speaker_id = "1"

    @cached_property
    def session_id(self):
        return self.post("sessions/import", format="multipart", file=self.file)["id"]

    @cached_property
    def sentence_id(self):
        return self.call("get", f"sessions/{self.session_id}/sentences")["sentences"][0]["id"]


class Import(Recording):
    needs = ("file",)


class Open(Recording):
    @cached_property
    def session_id(self):
        return self.post("sessions", participants=self.participants)["id"]


class Heard(Open):
    """With sound. The scene plays the transcriber, which finds two voices."""

    voices, into = 2, "1"

    def prepare(self):
        Job.objects.all().delete()
        route = f"sessions/{self.session_id}"
        self.world.client.put(f"/api/{route}/tracks/1/audio?voices=2", self.body, content_type="audio/wav")
        self.post(f"{route}/close")
        finish_words(jobs.claim("scene"), [(0, 0.5, "Done?"), (0.5, 1, "Yes.")], 1)
        jobs.complete_voices(jobs.claim("scene"), [Turn(0, 0.5, 0), Turn(0.5, 1, 1)], None)


class Voices(Heard):
    def prepare(self):
        super().prepare()
        voices = Speaker.objects.filter(session=self.session_id).values_list("speaker_id", flat=True)
        self.speaker_id, self.into = voices


class Minutes(Recording):
    def prepare(self):
        Writer.objects.get_or_create(defaults={"url": self.world.endpoint.url, "model": "small"})
        self.post(f"sessions/{self.session_id}/minutes")
        while job := minutes.claim():
            self.world.run(write(job))
        self.item_id = self.call("get", f"sessions/{self.session_id}/minutes")["items"][-1]["id"]
