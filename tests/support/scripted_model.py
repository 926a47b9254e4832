"""A model on loopback that speaks OpenAI's streaming chat format, for driving a real agent with no key.

The newest user message picks the reply:

    CALL tool {"argument": 1}   calls the tool whose name ends so, then repeats its result; one call a line, in turn
    ENDLESS                     streams until the agent hangs up
    RECALL                      lists the conversation's earlier user messages
    anything else               "You said: ..."
"""

import contextlib
import itertools
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.chunk({}, self.reply(request))
            self.wfile.write(b"data: [DONE]\n\n")

    def chunk(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish_reason}
        event = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def reply(self, request):
        *earlier, said = [text_of(message) for message in request["messages"] if message["role"] == "user"]
        last = request["messages"][-1]
        turn = itertools.takewhile(lambda message: message["role"] != "user", reversed(request["messages"]))
        calls = re.findall(r"CALL (\w+) (\{.*\})", said)[sum(message["role"] == "tool" for message in turn) :]
        if not request.get("tools"):
            self.chunk({"content": "A title"})
        elif last["role"] == "tool" and not calls:
            self.chunk({"content": f"The tool said: {text_of(last)}"})
        elif calls:
            ending, arguments = calls[0]
            names = [tool["function"]["name"] for tool in request["tools"]]
            function = {"name": min((name for name in names if name.endswith(ending)), key=len), "arguments": arguments}
            self.chunk({"tool_calls": [{"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}]})
            return "tool_calls"
        elif "ENDLESS" in said:
            while not self.server.closing.wait(0.1):
                self.chunk({"content": "more "})
        else:
            self.chunk({"content": f"Earlier: {earlier}" if "RECALL" in said else f"You said: {said}"})
        return "stop"


@contextlib.contextmanager
def scripted_model():
    """Yields its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.closing.set()
            server.shutdown()
