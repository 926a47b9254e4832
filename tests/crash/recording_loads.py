"""Loads of leased jobs: tracks for Whisper, and minutes for a language model."""

import collections
import contextlib
import time

from tests.crash.loads import CUT_OFF, PATIENCE_SECONDS, Load, labels
from tests.support import audio
from tests.support.minutes import NOTHING, Endpoint, said
from tests.support.waiting import wait_for


class Tracks(Load):
    """Recordings of one sentence each, a few of which are always waiting for the real Whisper."""

    BACKLOG = 3

    def __init__(self, project, random):
        super().__init__(project, random)
        self.clip = audio.flac(audio.clips()[1][0])
        self.accepted, self.waiting, self.done = [], [], 0

    def transcript(self, key):
        return self.insist(lambda: self.server.ok("GET", f"/api/sessions/{key}/transcript"))

    def step(self, number):
        if len(self.waiting) < self.BACKLOG:
            with contextlib.suppress(*CUT_OFF):
                response = self.server.http(
                    "POST", "/api/sessions/import", files={"file": ("talk.flac", self.clip)}, data={"language": "en"}
                )
                assert response.status_code == 201, response.text
                self.accepted.append(response.json()["id"])
                self.waiting.append(response.json()["id"])
        elif not self.over.wait(0.5):
            # Round and round, since one may be waiting out the lease of a transcriber that was killed.
            key = self.waiting.pop(0)
            if self.transcript(key)["pending_tracks"]:
                self.waiting.append(key)
            else:
                self.done += 1

    def check(self):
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


class Minutes(Load):
    """Meetings that each take several questions. The endpoint makes an action item of each passage."""

    PAUSE_SECONDS, PASSAGES, BACKLOG = 2, 24, 3

    def __init__(self, project, random):
        super().__init__(project, random)
        self.endpoint = self.server.cleanup.enter_context(Endpoint())
        self.endpoint.answer = self.answer
        choose = f"Writer.objects.create(url={self.endpoint.url!r}, model='small', context_tokens=2048)"
        self.server.command("shell", "-v0", "-c", choose)
        self.accepted, self.waiting = {}, []

    def answer(self, question):
        # Slow enough for a kill to fall between a question and its answer.
        time.sleep(0.2)
        return said(NOTHING | {"action_items": labels(question["messages"][1]["content"]), "replaced": []})

    def minutes(self, key):
        return self.insist(lambda: self.server.ok("GET", f"/api/sessions/{key}/minutes", "member"))

    def step(self, number):
        self.waiting = [key for key in self.waiting if self.minutes(key)["state"] == "writing"]
        if len(self.waiting) == self.BACKLOG:
            return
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
            self.waiting.append(key)

    def check(self):
        failed = 0
        for key, items in self.accepted.items():
            wait_for(lambda key=key: self.minutes(key)["state"] != "writing", "minutes", PATIENCE_SECONDS)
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
