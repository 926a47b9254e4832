"""The nginx block in docs/operations.md, with real TLS."""

import contextlib
import re
import ssl
import subprocess
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from websockets.sync.client import connect

from tests.support.machine import program
from tests.support.server import PASSWORD
from tests.support.services import Service

GUIDE = Path(__file__).parents[2] / "docs/operations.md"


class Nginx(Service):
    def __init__(self, folder, upstream):
        super().__init__(folder)
        self.url, self.certificate = f"https://127.0.0.1:{self.port}", str(folder / "fullchain.pem")
        request = "req -x509 -newkey rsa:2048 -nodes -keyout privkey.pem -out fullchain.pem -subj /CN=kandev"
        openssl = [program("openssl", "openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(openssl, cwd=folder, check=True, capture_output=True)

        block = re.search(r"```nginx\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
        block = block.replace("listen 443", f"listen 127.0.0.1:{self.port}").replace("/etc/ssl/kandev", str(folder))
        block = block.replace("http://127.0.0.1:8000", upstream)
        scratch = [f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")]
        main = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}"
        (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {' '.join(scratch)} {block} }}")
        nginx = program("nginx", "nginx (Debian: nginx-light)", "/usr/sbin")
        self.command = [nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]

    def answers(self):
        with contextlib.suppress(requests.ConnectionError):
            return self.browser().get(f"{self.url}/healthz").status_code

    def browser(self, address="127.0.0.1"):
        browser, adapter = requests.Session(), HTTPAdapter()
        adapter.init_poolmanager(1, 1, source_address=(address, 0))
        browser.mount("https://", adapter)
        browser.trust_env, browser.verify = False, self.certificate
        return browser

    def sign_in(self, browser, password, **headers):
        browser.get(f"{self.url}/sign-in")
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": browser.cookies["kandev_csrf"]}
        return browser.post(f"{self.url}/sign-in", form, headers={"Origin": self.url} | headers, allow_redirects=False)


def test_pages_sockets_and_throttling_work_behind_it(install, tmp_path):
    with Nginx(tmp_path, install.url) as proxy:
        install.env |= {"KANDEV_PUBLIC_URL": proxy.url, "KANDEV_TRUSTED_PROXIES": "127.0.0.1"}
        install.start()
        assert "no issues" in install.command("check", "--deploy", "--fail-level", "WARNING")

        guesser, owner = proxy.browser("127.0.0.2"), proxy.browser("127.0.0.3")
        guesses = [proxy.sign_in(guesser, "wrong", **{"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(10)]
        assert [response.status_code for response in guesses] == [200] * 9 + [429]

        welcome = proxy.sign_in(owner, PASSWORD)
        assert welcome.status_code == 302
        assert "max-age" in welcome.headers["Strict-Transport-Security"]
        assert all(cookie.secure for cookie in owner.cookies)
        assert owner.post(f"{proxy.url}/api/tasks", data=bytes(5 * 2**20)).json()["code"] == "TOO_LARGE"

        cookie = {"Cookie": f"kandev_session={owner.cookies['kandev_session']}"}
        tls = ssl.create_default_context(cafile=proxy.certificate)
        address = f"wss://127.0.0.1:{proxy.port}/ws"
        with connect(address, ssl=tls, origin=proxy.url, additional_headers=cookie, proxy=None) as socket:
            socket.send('{"id": 1, "action": "none"}')
            assert "UNKNOWN_ACTION" in socket.recv(60)
