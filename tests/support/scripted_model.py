"""A model on loopback, for driving a real agent with no key. The newest user message picks the reply:

    CALL tool {"argument": 1}   calls the tool whose name ends so, then repeats its result; one call a line, in turn
    SAY words                   says those words alone
    PROPOSE                     a plan, in the tags by which Codex knows one
    FAIL 500                    answers with that HTTP status
    FAIL insufficient_quota     OpenAI's failure with that code, in the stream
    LIMITED                     a 429 that asks for a wait of four hours
    BLOCKED                     Gemini's safety block
    FULL                        OpenAI's report of a full context
    ENDLESS                     streams until the agent hangs up
    RECALL                      lists the conversation's earlier user messages
    anything else               "You said: ..."

Any other request is refused, so as an agent's proxy it also keeps that agent off the network.
"""

import contextlib
import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.support.model_formats import BY_ROUTE

# Agents wrap reminders and context of their own in tags, and Copilot marks a prompt in plan mode.
ASIDE = re.compile(r"<([\w-]+)>.*?</\1>|\[\[PLAN]]", re.DOTALL)
ERRORS = {401: "authentication_error", 402: "billing_error", 429: "rate_limit_error"}


class Call(NamedTuple):
    name: str
    arguments: dict


class Request(NamedTuple):
    path: str
    key: str
    body: str
    said: str
    tools: list[str]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        body, path = self.rfile.read(int(self.headers["Content-Length"])).decode(), urlsplit(self.path).path
        wire = next((wire for route, wire in BY_ROUTE.items() if path.endswith(route)), None)
        with contextlib.suppress(ConnectionError):
            self.answer(wire, body) if wire else self.refuse(404)

    def answer(self, wire, body):
        request = json.loads(body)
        tools = list(wire.tools(request))
        # Codex offers its tools even when it asks for a title.
        if not tools or "generate a very short title" in body:
            return self.stream(wire.reply(["A title"], None))
        heard = [(role, ASIDE.sub("", text).strip() if role == "user" else text) for role, text in wire.read(request)]
        heard = [(role, text) for role, text in heard if text or role == "tool"]
        *earlier, said = [text for role, text in heard if role == "user"]
        results = [text for _, text in itertools.takewhile(lambda item: item[0] == "tool", reversed(heard))]
        self.server.requests.append(Request(self.path, self.headers["Authorization"], body, said, tools))

        if "LIMITED" in said:
            return self.refuse(429, seconds=4 * 3600)
        if calls := re.findall(r"CALL ([\w.-]+) (\{.*\})", said)[len(results) :]:
            ending, arguments = calls[0]
            name = min((name for name in tools if name.endswith(ending)), key=len, default=ending)
            return self.stream(wire.reply([], Call(name, json.loads(arguments))))
        if results:
            return self.stream(wire.reply([f"The tool said: {results[0]}"], None))
        if status := re.search(r"FAIL (\d+)", said):
            return self.refuse(int(status[1]))
        if "PROPOSE" in said:
            return self.stream(wire.reply(["<proposed_plan>\nPeel the quinces.\n</proposed_plan>\n"], None))
        if "BLOCKED" in said:
            return self.stream([{"candidates": [{"finishReason": "SAFETY"}]}])
        if code := re.search(r"FAIL ([a-z_]+)|FULL", said):
            error = {"code": code[1] or "context_length_exceeded", "message": "Scripted failure"}
            return self.stream([{"type": "response.failed", "response": {"id": "reply", "error": error}}])
        if "ENDLESS" in said:
            return self.stream(wire.reply(("more " for _ in iter(lambda: self.server.closing.wait(0.1), True)), None))
        if said.startswith("SAY "):
            return self.stream(wire.reply(re.findall(r"\S+\s*", said)[1:], None))
        return self.stream(wire.reply([f"Earlier: {earlier}" if "RECALL" in said else f"You said: {said}"], None))

    def stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())

    def refuse(self, status, seconds=0):
        error = {"type": ERRORS.get(status, "api_error"), "code": status, "message": f"Scripted failure {status}"}
        body = json.dumps({"type": "error", "error": error}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        # An agent would otherwise spend minutes on its retries.
        self.send_header("Retry-After-Ms", str(1000 * seconds + 1))
        self.send_header("Retry-After", str(seconds))
        self.end_headers()
        self.wfile.write(body)


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()
