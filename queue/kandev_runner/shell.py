"""The built-in Shell agent: an ACP agent that runs each prompt as a bash script. It runs as a process of its own.

Standard library only: every task starts one for its tests, and the ACP library takes over a second to load.
"""

import codecs
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from typing import Any
from urllib.parse import unquote, urlsplit

SESSION = "shell"
# How long a background job that shares the script's output may delay the end of the turn.
LINGER_SECONDS = 1
SCRIPT_FAILED, NO_SUCH_METHOD = 1, -32601

Json = dict[str, Any]


class Shell:
    def __init__(self) -> None:
        self.script: subprocess.Popen[bytes] | None = None
        self.folder, self.cancelled = "", False
        self.sending = threading.Lock()

    def send(self, **message: Any) -> None:
        with self.sending:
            print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    def handle(self, message: Json) -> None:
        request, params = message.get("id"), message.get("params", {})
        match message.get("method"):
            case "initialize":
                self.send(id=request, result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
            case "session/new" | "session/load":
                # Scripts share nothing but the folder, so there is nothing to load.
                self.folder = params["cwd"]
                self.send(id=request, result={"sessionId": SESSION})
            case "session/prompt":
                self.cancelled = False
                threading.Thread(target=self.answer_prompt, args=[request, params], daemon=True).start()
            case "session/cancel":
                self.cancel()
            case _ if request is not None:
                self.send(id=request, error={"code": NO_SUCH_METHOD, "message": "Method not found"})

    def answer_prompt(self, request: object, params: Json) -> None:
        blocks = params["prompt"]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        files = [unquote(urlsplit(block["uri"]).path) for block in blocks if block["type"] == "resource_link"]
        try:
            code = self.run(text, files, (params.get("_meta") or {}).get("variables", {}))
            failure = code and f"The script failed with exit code {code}."
        except (OSError, ValueError, RuntimeError) as error:
            failure = f"The script could not run: {error}"
        if failure and not self.cancelled:
            self.send(id=request, error={"code": SCRIPT_FAILED, "message": failure})
        else:
            self.send(id=request, result={"stopReason": "cancelled" if self.cancelled else "end_turn"})

    def cancel(self) -> None:
        self.cancelled = True
        if self.script and self.script.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.script.pid, signal.SIGTERM)

    def run(self, text: str, files: list[str], variables: dict[str, str]) -> int:
        reading, writing = os.pipe()
        stream = threading.Thread(target=self.stream, args=[reading], daemon=True)
        stream.start()
        # A file, since a long script does not fit in an argument.
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="prompt-", suffix=".sh") as script:
            with os.fdopen(writing, "wb") as output:
                script.write(text.replace("\r\n", "\n"))
                script.flush()
                self.script = subprocess.Popen(
                    ["bash", "-e", "-o", "pipefail", script.name, *files],
                    cwd=self.folder,
                    env=os.environ | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    process_group=0,
                )
            if self.cancelled:
                self.cancel()
            code = self.script.wait()
        stream.join(LINGER_SECONDS)
        return code

    def stream(self, descriptor: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with os.fdopen(descriptor, "rb", buffering=0) as pipe:
            while output := pipe.read(2**16):
                content = {"type": "text", "text": decoder.decode(output)}
                update = {"sessionUpdate": "agent_message_chunk", "content": content}
                self.send(method="session/update", params={"sessionId": SESSION, "update": update})


if __name__ == "__main__":
    shell = Shell()
    for line in sys.stdin.buffer:
        shell.handle(json.loads(line))
    # A thread may be in the middle of a write, which a normal exit would wait for.
    os._exit(0)
