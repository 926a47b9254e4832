"""A connection that is as slow as a test needs: what is held stays on its way until it is released."""

import contextlib

DELAY = """{
    const [send, ask] = [WebSocket.prototype.send, fetch];
    WebSocket.prototype.send = function (frame) {
        setTimeout(() => this.readyState === WebSocket.OPEN && send.call(this, frame), %(ms)d);
    };
    window.fetch = async (url, options) => {
        if (options?.body instanceof FormData) await new Promise(resolve => setTimeout(resolve, 4 * %(ms)d));
        return ask(url, options);
    };
}"""
HOLD_FRAMES = """() => {
    const [send, held] = [WebSocket.prototype.send, []];
    WebSocket.prototype.send = function (frame) { held.push([this, frame]); };
    window.releaseFrames = () => {
        WebSocket.prototype.send = send;
        for (const [socket, frame] of held) socket.send(frame);
    };
}"""
HOLD_REQUESTS = """pattern => {
    const [send, {promise, resolve}] = [fetch, Promise.withResolvers()];
    window.fetch = async (url, options) => {
        if (new RegExp(pattern).test(url)) await promise;
        return send(url, options);
    };
    window.releaseRequests = resolve;
}"""


class SlowConnection:
    def __init__(self, page):
        self.page = page

    @contextlib.contextmanager
    def slow_socket(self):
        """Holds the frames that the page sends."""
        self.page.evaluate(HOLD_FRAMES)
        yield
        self.page.evaluate("window.releaseFrames?.()")

    @contextlib.contextmanager
    def slow_requests(self, pattern="/api/"):
        """Holds each `fetch` whose address matches."""
        self.page.evaluate(HOLD_REQUESTS, pattern)
        yield
        self.page.evaluate("window.releaseRequests?.()")
