"""Loads of leased jobs: tracks for Whisper, and minutes for a language model."""

import collections
import contextlib
import time

from tests.crash.loads import CUT_OFF, PATIENCE_SECONDS, AimedLoad, labels
from tests.support import audio
from tests.support.minutes import NOTHING, Endpoint, said
from tests.support.waiting import wait_for


class Tracks(AimedLoad):
    """Recordings of one sentence each, for the real Whisper."""

    def __init__(self, project, random):
        super().__init__(project, random)
        self.clip, self.accepted = audio.flac(audio.clips()[1][0]), []

    def transcript(self, key):
        return self.get(f"/api/sessions/{key}/transcript")

    def moments(self):
        before = len(self.accepted)

        def is_running():
            time.sleep(0.1)
            tracks = (self.get(f"/api/sessions/{key}/status")["tracks"] for key in self.accepted[before:])
            return any(track["running"] for [track] in tracks)

        return {"a track is transcribed": is_running}

    def step(self, number):
        form = {"files": {"file": ("talk.flac", self.clip)}, "data": {"language": "en"}}
        response = self.insist(lambda: self.server.http("POST", "/api/sessions/import", **form))
        assert response.status_code == 201, response.text
        self.accepted.append(key := response.json()["id"])
        self.wait_until(lambda: not self.transcript(key)["pending_tracks"], "the track")

    def check(self):
        if all(self.transcript(key)["failed_tracks"] for key in self.accepted):
            self.step("last")
        # An import whose answer was cut off may have happened too.
        keys = [row["id"] for row in self.every("/api/sessions?kind=recording&", "sessions")]
        assert set(self.accepted) <= set(keys)
        failed = 0
        for key in keys:
            wait_for(lambda key=key: not self.transcript(key)["pending_tracks"], "a track", PATIENCE_SECONDS)
            transcript = self.transcript(key)
            # A track's third crash is final, and is shown.
            failed += transcript["failed_tracks"]
            heard = " ".join(block["text"] for block in transcript["blocks"])
            assert transcript["failed_tracks"] or audio.words(heard).count("man") == 1, heard
        assert failed < len(keys)
        return {"tracks": len(keys), "failed after three crashes": failed}


class Minutes(AimedLoad):
    """Meetings that each take several questions. The endpoint makes an action item of each passage."""

    PASSAGES = 24
    # After a kill it only waits for its lease to run out.
    RESPITE_SECONDS = 0

    def __init__(self, project, random):
        super().__init__(project, random)
        self.endpoint = self.server.cleanup.enter_context(Endpoint())
        self.endpoint.answer = self.answer
        choose = f"Writer.objects.create(url={self.endpoint.url!r}, model='small', context_tokens=2048)"
        self.server.command("shell", "-v0", "-c", choose)
        self.accepted = {}

    def answer(self, question):
        # Slow enough for a kill to fall between a question and its answer.
        time.sleep(0.2)
        return said(NOTHING | {"action_items": labels(question["messages"][1]["content"]), "replaced": []})

    def minutes(self, key):
        return self.insist(lambda: self.server.ok("GET", f"/api/sessions/{key}/minutes", "member"))

    def moments(self):
        second = len(self.endpoint.questions) + 2
        return {"minutes are written": lambda: len(self.endpoint.questions) >= second}

    def step(self, number):
        items = [f"meeting{number}#{at}" for at in range(self.PASSAGES)]
        cues = (
            f"{at:02}:00.000 --> {at:02}:30.000\n<v {at % 2}>{item} {'words ' * 80}" for at, item in enumerate(items)
        )
        files = {"file": ("talk.vtt", "\n\n".join(["WEBVTT", *cues]))}
        # As the member, so that these are not among the admin's recordings.
        key = self.insist(lambda: self.server.http("POST", "/api/sessions/import", "member", files=files)).json()["id"]
        with contextlib.suppress(*CUT_OFF):
            self.server.ok("POST", f"/api/sessions/{key}/minutes", "member")
            self.accepted[key] = items
        self.wait_until(lambda: self.minutes(key)["state"] != "writing", "the minutes")

    def check(self):
        if all(self.minutes(key)["state"] == "failed" for key in self.accepted):
            self.step("last")
        failed = 0
        for key, items in self.accepted.items():
            minutes = self.minutes(key)
            # The third crash is final, and is shown.
            failed += minutes["state"] == "failed"
            assert [item["text"] for item in minutes["items"]] == ([] if minutes["state"] == "failed" else items)
        assert failed < len(self.accepted)
        asked = collections.Counter(question["messages"][1]["content"] for question in self.endpoint.questions)
        for items in self.accepted.values():
            # Only the question that a kill cut off is asked again.
            assert sum(times - 1 for text, times in asked.items() if labels(text)[0] in items) <= 2
        return {"minutes": len(self.accepted), "minutes failed after three crashes": failed}
