"""Each test calls only a server of its own, on loopback."""

import contextlib
import socket
import socketserver
import threading

import pytest

from kandev.core import http

OK = b"HTTP/1.1 200 OK\r\n"


@pytest.fixture
def serve(monkeypatch):
    """`serve(answer)` gives a URL, and what it was sent. With `trickle`, the answer never ends."""
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    done = threading.Event()

    def start(answer, trickle=b""):
        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                heard.append(self.request.recv(2**16))
                with contextlib.suppress(OSError):
                    self.request.sendall(answer)
                    while trickle and not done.wait(0.02):
                        self.request.sendall(trickle)

        heard, server = [], stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_address[1]}", heard

    with contextlib.ExitStack() as stack:
        yield start
        done.set()


def get(url, seconds=60, **fields):
    return http.call(http.Request("GET", url, **fields), seconds=seconds, max_bytes=1000)


@pytest.mark.parametrize("start", [OK + b"Slow: ", OK + b"\r\n", OK + b"Content-Length: 999\r\n\r\n"])
def test_a_trickle_ends_at_the_deadline(serve, start):
    with pytest.raises(http.TooSlow):
        get(serve(start, trickle=b"x")[0], seconds=0.2)


def test_a_name_server_that_hangs_does_not_outlast_the_deadline(monkeypatch):
    returned, outlasted = threading.Event(), []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: outlasted.append(not returned.wait(20)) or [])
    with pytest.raises(http.TooSlow):
        get("http://hangs.invalid", seconds=0.2, use_proxy=False)
    returned.set()
    assert not any(outlasted)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (OK + b"\r\n" + b"x" * 1001, http.TooLong),
        (OK + b"Content-Length: 9\r\n\r\nshort", http.NoAnswer),
        (b"secret nonsense\r\n\r\n", http.NoAnswer),
        (b"", http.NoAnswer),
    ],
)
def test_a_broken_answer_is_no_answer_and_is_not_asked_for_again(serve, answer, error):
    url, heard = serve(answer)
    with pytest.raises(error) as raised:
        get(url, params={"key": "secret"})
    assert (len(heard), "secret" in str(raised.value)) == (1, False)


def test_a_redirect_is_returned_and_the_address_goes_as_given(serve):
    url, heard = serve(b'HTTP/1.1 302 Found\r\nLocation: /next\r\nLink: </2>; rel="next"\r\n\r\nbody')
    response = get(f"{url}/team%2Fapp", params={"term": "a&b é+", "unset": None})
    assert (response.status, response.headers["location"], response.body) == (302, "/next", b"body")
    assert response.has_next
    assert [sent.split()[1] for sent in heard] == [b"/team%2Fapp?term=a%26b+%C3%A9%2B"]


def test_the_environments_proxy_is_used_and_its_netrc_is_not(serve, monkeypatch, tmp_path):
    (url, direct), (proxy, proxied) = serve(OK + b"\r\ndirect"), serve(OK + b"\r\nproxied")
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", proxy)
    assert (get(url).body, get(url, use_proxy=False).body) == (b"proxied", b"direct")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert get(url).body == b"direct"
    assert b"authorization" not in b"".join(direct + proxied).lower()
