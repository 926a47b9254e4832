"""An endpoint for minutes that answers as a test tells it to, and a way to run the job that asks it."""

import asyncio
import http.server
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from kandev_minutes import jobs
from kandev_minutes.writer import write

KEY = "sk-a-key-that-must-stay-secret"
MINUTES = {
    "summary": [{"line": 1, "text": "The budget page <b>is</b> slow."}],
    "decisions": [{"line": 99, "text": "Nothing is\0 private."}],
    "action_items": [{"line": 2, "text": "Cache the totals."}],
}
NOTHING = {key: [] for key in MINUTES}


def work():
    job = jobs.claim()
    # On a thread, since a browser test before this one may have left an event loop running here.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, write(job)).result()


def written(caller, url):
    assert caller.post(url).status_code == 202
    work()
    return caller.read(url)


def points(minutes):
    return [(item["kind"], item["moment"], item["text"]) for item in minutes["items"]]


def settles(question):
    return '"replaced"' in question["messages"][0]["content"]


def said(content, finish_reason="stop", **usage):
    text = content if isinstance(content, str) else json.dumps(content)
    return 200, {
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}],
        "usage": usage,
    }


class Endpoint(http.server.ThreadingHTTPServer):
    """`answer` is given each question, and returns a status and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.url, self.questions, self.keys = f"http://{self.host}/v1", [], set()
        self.answer = lambda question: said({"replaced": []} if settles(question) else MINUTES)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """Kandev hangs up on an answer that it no longer wants."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.questions.append(question := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.keys.add(self.headers["Authorization"])
        status, body = self.server.answer(question) if self.path == "/v1/chat/completions" else (404, {})
        self.send_response(status)
        self.send_header("Location", "/v1/chat/completions")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass
