"""Plays an ACP agent for the demo. It has no model: it knows the prompts in `shop.SCENES`, and says so of any other."""

import itertools
import json
import queue
import sys
import threading
from pathlib import Path
from typing import Any

from kandev.demo.shop import OTHER_SCENES, PROOFREAD, SCENES, Edit, Pause

UNKNOWN = "I am the demo's sample agent, a script that knows only its own tasks. Add a real one in Settings, Agents."
LIMIT = {"code": -32603, "message": "Sample: usage limit reached. Try again in 2 hours."}
OPTIONS = [
    {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
    {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
]

Json = dict[str, Any]
# None once Kandev has hung up.
inbox: queue.Queue[Json | None] = queue.Queue()
numbers = itertools.count(1)


class Cancelled(Exception):
    pass


class CannotGoOn(Exception):
    """Ends the turn early, with its text as the agent's last message."""


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive(seconds: float | None = None) -> Json:
    if (message := inbox.get(timeout=seconds)) is None:
        sys.exit()
    if message.get("method") == "session/cancel":
        raise Cancelled
    return message


def update(what: str, **fields: Any) -> None:
    send(method="session/update", params={"sessionId": "sample", "update": {"sessionUpdate": what, **fields}})


def say(text: str) -> None:
    update("agent_message_chunk", content={"type": "text", "text": text})


def edit(change: Edit) -> None:
    path, call = Path(change.path).absolute(), {"toolCallId": f"call-{next(numbers)}"}
    if not path.is_file() or change.old not in (before := path.read_text()):
        raise CannotGoOn(f"`{change.path}` is not as my script expects it, so I left it alone.")
    after = before.replace(change.old, change.new, 1)
    diff = {"type": "diff", "path": str(path), "oldText": before, "newText": after}
    update("tool_call", **call, title=f"Edit {path}", kind="edit", locations=[{"path": str(path)}], content=[diff])
    if change.asks and not is_allowed(call):
        update("tool_call_update", **call, status="failed")
        raise CannotGoOn("Then I leave it as it is.")
    path.write_text(after)
    update("tool_call_update", **call, status="completed")


def is_allowed(call: Json) -> bool:
    question = {"sessionId": "sample", "toolCall": call, "options": OPTIONS}
    send(id=call["toolCallId"], method="session/request_permission", params=question)
    return bool(receive().get("result", {}).get("outcome", {}).get("optionId") == "allow")


def pause(seconds: int) -> None:
    call = {"toolCallId": f"call-{next(numbers)}"}
    update("tool_call", **call, title=f"Wait {seconds} seconds", kind="execute", status="in_progress")
    try:
        receive(seconds)
    except queue.Empty:
        update("tool_call_update", **call, status="completed")


def play(prompt: str) -> Json:
    # The prompt that goes on after the limit only quotes this one.
    if prompt == PROOFREAD:
        return {"error": LIMIT}
    scenes = SCENES | OTHER_SCENES if "second" in sys.argv else SCENES
    try:
        for move in next((scenes[words] for words in scenes if words in prompt), [UNKNOWN]):
            match move:
                case Edit():
                    edit(move)
                case Pause():
                    pause(move.seconds)
                case _:
                    say(move)
    except CannotGoOn as reason:
        say(str(reason))
    except Cancelled:
        return {"result": {"stopReason": "cancelled"}}
    return {"result": {"stopReason": "end_turn"}}


def answer(method: str, params: Json) -> Json:
    match method:
        case "initialize":
            return {"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}
        case "session/new" | "session/load":
            return {"result": {"sessionId": "sample"}}
        case "session/prompt":
            return play("".join(block.get("text", "") for block in params["prompt"]))
    return {"error": {"code": -32601, "message": "Method not found"}}


def listen() -> None:
    for line in sys.stdin:
        inbox.put(json.loads(line))
    inbox.put(None)


def main() -> None:
    threading.Thread(target=listen, daemon=True).start()
    for message in iter(inbox.get, None):
        if message and "id" in message and "method" in message:
            send(id=message["id"], **answer(message["method"], message["params"]))


if __name__ == "__main__":
    main()
