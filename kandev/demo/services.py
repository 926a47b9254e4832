"""Plays a model's endpoint and a webhook for the demo, on loopback. The webhook prints what it is sent."""

import json
from typing import Any

from kandev.demo.loopback import PlayedService
from kandev.demo.meeting import minutes_of


class SampleServices(PlayedService):
    def answer(self, method: str, path: str, query: dict[str, str], body: Any) -> tuple[int, Any]:
        if path == "/webhook":
            print(f"\nSample notification: {body['title']}\n{body['message']}", flush=True)
            return 200, {}
        return 200, {"choices": [{"message": {"content": json.dumps(minutes_of(body["messages"][-1]["content"]))}}]}
