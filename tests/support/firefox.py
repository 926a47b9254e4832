"""Debian's Firefox, over WebDriver BiDi. Playwright drives only its own patched build."""

import contextlib
import itertools
import json
import os
import subprocess

import psutil
from websockets.sync.client import connect

from tests.support.machine import program
from tests.support.waiting import wait_for

TAB, ENTER = "\ue004", "\ue007"
PREFERENCES = {
    # It reaches nothing but the test's server.
    "network.proxy.type": 0,
    "network.dns.disabled": True,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    # A headless Firefox may find no mouse.
    "ui.primaryPointerCapabilities": 6,
}


@contextlib.contextmanager
def firefox(profile):
    profile.mkdir()
    (profile / "user.js").write_text("".join(f'user_pref("{k}", {json.dumps(v)});\n' for k, v in PREFERENCES.items()))
    command = [program("firefox-esr", "firefox-esr"), "--headless", "--no-remote", "--profile", profile]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([*command, "--remote-debugging-port=0"], env=os.environ | {"HOME": str(profile)}, **quiet)
    try:
        address = profile / "WebDriverBiDiServer.json"
        port = json.loads(wait_for(lambda: address.exists() and address.read_text(), "Firefox to start", 180))[
            "ws_port"
        ]
        with connect(f"ws://127.0.0.1:{port}/session", proxy=None, open_timeout=60, max_size=None) as socket:
            yield Tab(socket)
    finally:
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()


class Tab:
    def __init__(self, socket):
        self.socket, self.ids, self.errors = socket, itertools.count(1), []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.getTree")["contexts"][0]["context"]

    def call(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.ids), "method": method, "params": params}))
        while (frame := json.loads(self.socket.recv(120)))["type"] == "event":
            if frame["params"]["level"] == "error":
                self.errors.append(frame["params"]["text"])
        if frame["type"] == "error":
            raise RuntimeError(frame["message"])
        return frame["result"]

    def goto(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        """None while the page is being replaced."""
        with contextlib.suppress(RuntimeError):
            target = {"context": self.context}
            return self.call("script.evaluate", expression=expression, target=target, awaitPromise=False).get("result")

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        answer = self.evaluate(f"JSON.stringify({found}.map(each => each.value || each.innerText.trim()))")
        return answer and json.loads(answer["value"])

    def shows(self, selector, *texts):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: self.texts(selector) == list(texts), selector)
        assert self.texts(selector) == list(texts), self.errors

    def click(self, selector):
        found = f"document.querySelector({json.dumps(selector + ':not([aria-disabled=true], :disabled)')})"
        ready = f"document.readyState === 'complete' && {found}?.checkVisibility() && {found}"
        node = wait_for(lambda: (self.evaluate(ready) or {}).get("sharedId"), selector)
        # A menu that has just opened is placed a frame later.
        frames = "new Promise(done => requestAnimationFrame(() => setTimeout(() => requestAnimationFrame(done))))"
        self.call("script.evaluate", expression=frames, target={"context": self.context}, awaitPromise=True)
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": {"sharedId": node}}}
        self.perform("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])
        # Firefox would count the next click as the second of a double click, which the pages ignore.
        self.call("input.releaseActions", context=self.context)

    def type(self, keys):
        self.perform("key", [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")])

    def perform(self, device, actions):
        sources = [{"type": device, "id": device, "actions": actions}]
        self.call("input.performActions", context=self.context, actions=sources)
