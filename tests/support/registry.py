"""A package registry on loopback for pip and npm, which serves the files in a folder and counts their downloads."""

import base64
import hashlib
import json
import re
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def _normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


class Registry(ThreadingHTTPServer):
    """Wheels are at `url/simple/`, and npm's tarballs at `url/npm/`."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"localhost:{self.server_port}"
        self.url, self.folder, self.downloads, self.pages = f"http://{self.host}", folder, [], {}
        for wheel in folder.glob("*.whl"):
            page, digest = f"/simple/{_normal(wheel.name.split('-')[0])}/", hashlib.sha256(wheel.read_bytes())
            link = f'<a href="/files/{wheel.name}#sha256={digest.hexdigest()}">{wheel.name}</a>'
            self.pages[page] = self.pages.get(page, "") + link
        for tarball in folder.glob("*.tgz"):
            with tarfile.open(tarball) as archive:
                manifest = json.load(
                    archive.extractfile(
                        next(n for n in archive.getnames() if n.endswith("/package.json") and n.count("/") == 1)
                    )
                )
            digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
            manifest["dist"] = {"tarball": f"{self.url}/files/{tarball.name}", "integrity": f"sha512-{digest}"}
            page = self.pages.setdefault(f"/npm/{manifest['name']}", {"name": manifest["name"], "versions": {}})
            page["versions"][manifest["version"]], page["dist-tags"] = manifest, {"latest": manifest["version"]}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        path, registry = unquote(self.path), self.server
        if path.startswith("/files/") and (file := registry.folder / path.rpartition("/")[2]).is_file():
            registry.downloads.append(file.name)
            self.answer(200, file.read_bytes(), "application/octet-stream", "max-age=365000000, immutable, public")
        elif isinstance(page := registry.pages.get(path), str):
            self.answer(200, page.encode(), "text/html")
        else:
            self.answer(200 if page else 404, json.dumps(page or {}).encode(), "application/json")

    def answer(self, status, body, kind, caching="max-age=300"):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), "Cache-Control": caching}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *words):
        pass
