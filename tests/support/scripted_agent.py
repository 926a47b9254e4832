"""An ACP agent that does as it is told: `python scripted_agent.py FOLDER`. It logs to FOLDER/agent.jsonl.

It echoes each prompt, then obeys the marks in it, in order. Each is a method of Turn: `[hold NAME]`, `[fail]`.
Files in FOLDER change how it starts: `hold-start`, `needs-key`, `forgetful`, `resumes`, `loses-a-race`, and
`identity`, which holds its name and version.
"""

import itertools
import json
import os
import queue
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
CHOICES = {"model": ["fast", "deep"], "mode": ["default", "plan"]}
# Only the deep model has these. The last one stays over a change of model, and in a resumed session.
EFFORTS = ["medium", "low", "high"]
COMMANDS = [
    {"name": "compact", "description": "Shorten the <b>conversation</b>"},
    {"name": "review", "description": "Review a branch", "input": {"hint": "branch name"}},
]
chosen = {name: values[0] for name, values in CHOICES.items()} | {"thought_level": EFFORTS[0]}
writing, cancelled, replies = threading.Lock(), threading.Event(), queue.Queue()
numbers = itertools.count(1)
noise = []


def process_name(pid):
    """A pid is only the sandbox's own, so this adds which sandbox, and when the process began."""
    began = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return f"{pid}@{Path('/proc/self/ns/pid').stat().st_ino}@{began}"


def log(event, **facts):
    with (FOLDER / "agent.jsonl").open("a") as file:
        file.write(
            json.dumps({"event": event, "at": time.monotonic(), "pid": process_name(os.getpid()), **facts}) + "\n"
        )


def send(**message):
    with writing:
        print(*noise, json.dumps({"jsonrpc": "2.0", **message}), sep="", flush=True)


def update(session, what, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": what, **fields}})


def text(words):
    return {"type": "text", "text": words}


class Turn:
    def __init__(self, request):
        self.request, self.session = request, request["params"]["sessionId"]
        self.blocks = request["params"]["prompt"]
        self.text = "".join(block.get("text", "") for block in self.blocks)
        self.ending = {"result": {"stopReason": "end_turn"}}
        log("prompt", text=self.text, session=self.session, files=self.blocks[bool(self.text) :], **chosen)

    def run(self):
        self.say(f"Echo: {self.text[:200]}")
        for name, argument in re.findall(r"\[(\w+) ?([^]]*)\]", self.text):
            if callable(mark := getattr(self, name, None)) and name != "run":
                mark(argument)
        if cancelled.is_set():
            self.ending = {"result": {"stopReason": "cancelled"}}
        log("cancelled" if cancelled.is_set() else "end_turn", text=self.text, session=self.session)
        send(id=self.request["id"], **self.ending)

    def say(self, words):
        update(self.session, "agent_message_chunk", content=text(words))

    def hold(self, name):
        """Until the file FOLDER/NAME exists."""
        while not (FOLDER / name).exists() and not cancelled.wait(0.02):
            pass

    def sleep(self, seconds):
        cancelled.wait(float(seconds))

    def deaf(self, _):
        threading.Event().wait()

    def fail(self, code):
        self.ending = {"error": {"code": int(code or -32603), "message": "the model refused"}}

    def once(self, argument):
        """`NAME words`: fails with those words, the first time that this name comes."""
        name, _, words = argument.partition(" ")
        if not (FOLDER / name).exists():
            (FOLDER / name).touch()
            self.ending = {"error": {"code": -32603, "message": words}}

    def stop(self, reason):
        self.ending = {"result": {"stopReason": reason}}

    def exit(self, _):
        print("out of memory", file=sys.stderr, flush=True)
        os._exit(3)

    def garbage(self, _):
        with writing:
            print("not JSON\n[1]\n" + "[" * 100_000, flush=True)
        send(method="vendor/own-news", params={})
        print("x" * 2**21, file=sys.stderr, flush=True)
        self.say(" nul\0 lone\ud83d end")

    def chatter(self, _):
        """From now on each message follows a title and a progress bar, on the same line."""
        noise.append("\x1b]0;agent\x07progress 50%... ")

    def question(self, _):
        fruit = [{"const": "q", "title": "Quince", "description": "<b>Hard</b>"}, {"const": "f", "title": "Fig"}]
        properties = {
            "fruit": {"type": "string", "title": "Fruit", "oneOf": fruit},
            "extras": {"type": "array", "title": "Extras", "items": {"type": "string", "enum": ["Clove", "Lemon"]}},
            "jars": {"type": "integer", "title": "Jars", "minimum": 1, "default": 2},
            "sealed": {"type": "boolean", "title": "Sealed"},
            "note": {"type": "string", "title": "Note", "description": "For the label"},
        }
        form = {"type": "object", "properties": properties, "required": ["fruit"]}
        params = {"sessionId": self.session, "mode": "form", "message": "Which jam?", "requestedSchema": form}
        send(id=f"question-{next(numbers)}", method="elicitation/create", params=params)
        log("question", **replies.get()["result"])

    def count(self, to):
        for number in range(int(to)):
            self.say(f" {number}")

    def stream(self, name):
        """Fifty words a second, until the file FOLDER/NAME exists."""
        while not (FOLDER / name).exists() and not cancelled.wait(0.02):
            self.say(" word")

    def flood(self, megabytes):
        for _ in range(int(megabytes) * 10):
            self.say("x" * 100_000)
        self.say("the end")

    def sh(self, command):
        subprocess.run(command, shell=True, check=False, stdout=sys.stderr)

    def spawn(self, _):
        """A tool in a process group of its own, that ignores SIGTERM."""
        child = subprocess.Popen(["sh", "-c", "trap '' TERM; exec sleep 600"], start_new_session=True)
        log("child", child=process_name(child.pid))

    def work(self, _):
        call = f"call-{next(numbers)}"
        diff = {"type": "diff", "path": "greeting.py", "oldText": "print('hi')\n", "newText": "print('hello')\n"}
        update(self.session, "agent_thought_chunk", content=text("The greeting is too short."))
        update(self.session, "plan", entries=[{"content": "Edit it", "priority": "high", "status": "in_progress"}])
        update(self.session, "tool_call", toolCallId=call, title="Edit greeting.py", kind="edit", status="pending")
        update(self.session, "tool_call_update", toolCallId=call, status=None, content=[diff])
        update(self.session, "tool_call_update", toolCallId=call, status="completed")
        update(self.session, "usage_update", used=1200, size=200_000)
        self.say("It now says hello.")

    def spend(self, total):
        """Reports this cost for the session so far, and 5,000 tokens for the turn."""
        update(self.session, "usage_update", used=1200, size=200_000, cost={"amount": float(total), "currency": "USD"})
        update(self.session, "usage_update", used=1200, size=200_000)
        self.ending["result"]["usage"] = {"totalTokens": 5000, "inputTokens": 4000, "outputTokens": 1000}

    def propose(self, _):
        """Asks for its plan's approval, as Codex does."""
        call = {"toolCallId": "plan", "title": "Implement this plan?", "kind": "switch_mode"}
        options = [
            {"optionId": "go", "name": "Yes, implement this plan", "kind": "allow_once"},
            {"optionId": "revise", "name": "No, and say what to change", "kind": "reject_once"},
        ]
        params = {"sessionId": self.session, "toolCall": call | {"rawInput": {"plan": "# Steps"}}, "options": options}
        send(id=f"plan-{next(numbers)}", method="session/request_permission", params=params)
        log("permission", answer=replies.get()["result"]["outcome"].get("optionId"))

    def linger(self, name):
        """Asks for permission once that file exists, whether or not the turn is over."""
        threading.Thread(target=lambda: self.hold(name) or self.ask(""), daemon=True).start()

    def change(self, name):
        """Announces an edit of this file's second line, by its whole path, and asks for it."""
        path, key = str(Path(name).absolute()), {"toolCallId": f"call-{next(numbers)}"}
        places = [{"path": path, "line": 2}]
        update(self.session, "tool_call", **key, title=f"Edit {path}", kind="edit", locations=places)
        self.ask("", key | {"content": [{"type": "diff", "path": path, "oldText": "old\n", "newText": "new\n"}]})
        update(self.session, "tool_call_update", **key, status="completed")

    def ask(self, until, call=None):
        """With a name, the request is withdrawn once that file exists."""
        call = call or {"toolCallId": f"call-{next(numbers)}", "title": "Run make clean", "kind": "execute"}
        options = [
            {"optionId": "no", "name": "Reject", "kind": "reject_once"},
            {"optionId": "yes", "name": "Allow once", "kind": "allow_once"},
        ]
        params = {"sessionId": self.session, "toolCall": call, "options": options}
        send(id=call["toolCallId"], method="session/request_permission", params=params)
        if until:
            self.hold(until)
            send(method="$/cancel_request", params={"requestId": call["toolCallId"]})
        outcome = replies.get().get("result", {}).get("outcome", {"outcome": "withdrawn"})
        log("permission", answer=outcome.get("optionId", outcome["outcome"]))


def options():
    return [
        {
            "id": name,
            "name": name,
            "category": name,
            "type": "select",
            "currentValue": chosen[name],
            "options": [{"value": value, "name": value.title()} for value in values],
        }
        for name, values in (CHOICES | ({"thought_level": EFFORTS} if chosen["model"] == "deep" else {})).items()
    ]


def answer(method, params):
    if method == "initialize":
        able = {"loadSession": True, "promptCapabilities": {"image": True}}
        able["sessionCapabilities"] = {"resume": {}} if (FOLDER / "resumes").exists() else {}
        info = json.loads((FOLDER / "identity").read_text()) if (FOLDER / "identity").exists() else None
        return {"result": {"protocolVersion": 1, "agentCapabilities": able, "agentInfo": info}}
    if method == "session/set_config_option":
        chosen[params["configId"]] = params["value"]
        (FOLDER / "effort").write_text(chosen["thought_level"])
        return {"result": {"configOptions": options()}}
    log(method, cwd=params["cwd"], tools=params.get("mcpServers"), env=sorted(os.environ))
    while (FOLDER / "hold-start").exists():
        time.sleep(0.02)
    if (FOLDER / "needs-key").exists():
        return {"error": {"code": -32000, "message": "Authentication required"}}
    if method == "session/new" and (FOLDER / "stumbles").exists():
        (FOLDER / "stumbles").unlink()
        return {"error": {"code": -32603, "message": "Internal error: OpenCode service failure"}}
    if method == "session/new":
        return {"result": {"sessionId": os.urandom(6).hex(), "configOptions": options()}}
    if (FOLDER / "forgetful").exists():
        return {"error": {"code": -32002, "message": "Unknown session"}}
    if (FOLDER / "effort").exists():
        chosen["thought_level"] = (FOLDER / "effort").read_text()
    if method == "session/load":
        update(params["sessionId"], "agent_message_chunk", content=text("Replayed history"))
    return {"result": {"configOptions": options()}}


if (FOLDER / "loses-a-race").exists():
    (FOLDER / "loses-a-race").unlink()
    sys.exit("\x1b[91m\x1b[1mError: \x1b[0mUnexpected error\n\nFailed query: \n CREATE TABLE `workspace`")

for line in sys.stdin:
    message = json.loads(line)
    match message.get("method"):
        case None:
            replies.put(message)
        case "session/prompt":
            cancelled.clear()
            threading.Thread(target=Turn(message).run, daemon=True).start()
        case "session/cancel":
            cancelled.set()
        case method:
            send(id=message["id"], **(answered := answer(method, message["params"])))
            if session := answered.get("result", {}).get("sessionId"):
                update(session, "available_commands_update", availableCommands=COMMANDS)
