"""Requests to one route: a sound one, that one with a field spoiled, and generated ones aimed at real rows."""

import asyncio
import contextlib
import itertools
import json
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random
from unittest import mock
from urllib.parse import quote, urlencode

from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart
from rest_framework.test import APIClient

from kandev.accounts.tokens import issue_token
from kandev_programs import host
from tests.support.fake_arr import FakeArr
from tests.support.fake_seerr import FakeSeerr
from tests.support.forges import FakeForge
from tests.support.minutes import Endpoint
from tests.support.project import AGENT
from tests.support.receivers import Receiver
from tests.support.repositories import Checkout
from tests.support.scenes import IDS, scene_for
from tests.support.scenes.tasks import unique

# Values that pass for their type, and then trouble a database, git, a clock or a path.
ODD = {
    "string": [
        *("", " ", "a\0b", "\ud800", "-x", "..", "a/\n", ":(", "%s{0}\\", "İ😀\u202e", "²", "9" * 30, "x" * 300),
        *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999-12-31", "x" * 5000),
    ],
    "integer": [0, -1, 2**15, 2**31 - 1, 2**31, 2**63, 10**30],
    "number": [0, -1, 1e-320, 1e308, 10**400, float("nan"), float("inf")],
    "boolean": [True, False],
}
OF_ANOTHER_TYPE = [None, [], {}, [[]], {"a\0": ["\ud800"]}, 1.5, "1"]


@contextlib.contextmanager
def hosting():
    """The part of `kandev serve` that holds the tasks' apps."""
    loop = asyncio.new_event_loop()
    keeping = loop.create_task(host.keep_hosting())
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([keeping])])
    with mock.patch.object(host, "_host", None), contextlib.closing(loop):
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(keeping.cancel)
            thread.join()


class World(contextlib.ExitStack):
    """All that a request can reach: the test's own folders, its scripted agent, and its servers on loopback."""

    def __init__(self, admin, root):
        super().__init__()
        self.root, self.folder, self.titles = root, root / "plain", itertools.count(10**6)
        self.folder.mkdir()
        self.agent_command = [sys.executable, "-I", "-S", str(AGENT), str(self.folder)]
        self.headers = {"Authorization": f"Bearer {issue_token(admin)}"}
        self.client = APIClient(headers=self.headers, raise_request_exception=False)
        servers = FakeArr("radarr"), FakeSeerr(), FakeForge("github"), Endpoint(), Receiver()
        self.radarr, self.seerr, self.forge, self.endpoint, self.receiver = map(self.enter_context, servers)
        self.forge.add_issue("team", "Crash", "It crashes")
        self.repository = Checkout.create(root / "repository", {"app.py": "one\n"})
        self.repository.git("clone", "--bare", ".", str(root / "origin"))
        self.repository.git("remote", "add", "origin", str(root / "origin"))
        self.repository.git("push", "--set-upstream", "origin", "main")
        self.enter_context(hosting())

    def new_repository(self):
        return shutil.copytree(self.repository.folder, self.root / unique(), ignore=shutil.ignore_patterns("*.sample"))

    def new_title(self):
        return next(self.titles)

    def run(self, work):
        # On a thread, since a browser test before this one may have left an event loop running here.
        with ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, work).result()


class Route:
    def __init__(self, world, document, method, path):
        self.world, self.method, self.path, self.label = world, method.upper(), path, f"{method.upper()} {path}"
        self.random, self.schemas, self.has_written = Random(self.label), document["components"]["schemas"], False
        operation = document["paths"][path][method]
        content = operation.get("requestBody", {}).get("content", {})
        self.media_type, body = next(
            ((kind, self.followed(each["schema"])) for kind, each in content.items()), ("", {})
        )

        # Each by its place and name.
        parameters = operation.get("parameters", [])
        self.fields = {(each["in"], each["name"]): each["schema"] for each in parameters}
        self.fields |= {("body", name): each for name, each in body.get("properties", {}).items()}
        self.fields = {field: each for field, each in self.fields.items() if not each.get("readOnly")}
        self.required = {(each["in"], each["name"]) for each in parameters if each.get("required")}
        self.required |= {("body", name) for name in body.get("required", [])}
        self.scene = scene_for(self.label, world)
        # Audio, or what Seerr sends.
        self.is_free_form = bool(self.media_type) and not body.get("properties")
        if self.is_free_form and self.media_type == "application/json":
            self.fields |= {("body", name): {} for name in self.scene.body}

    def followed(self, schema):
        return self.schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def attribute(self, place, name):
        if (place, name) == ("path", "id"):
            return next(meant for word, meant in IDS.items() if f"{word}/{{id}}" in self.path)
        return name

    def sound(self):
        """The parts of a request that must succeed."""
        parts = {"path": {}, "query": {}, "body": {}}
        for place, name in self.fields:
            if (place, name) in self.required or name in self.scene.needs:
                parts[place][name] = getattr(self.scene, self.attribute(place, name))
        if self.is_free_form:
            parts["body"] = self.scene.body
        return parts

    def spoilers(self, every):
        """For each field, every odd value or one of them."""
        for (place, name), schema in self.fields.items():
            if name not in self.scene.pinned:
                values = self.odd(schema)
                values = values + OF_ANOTHER_TYPE if place == "body" else values
                if place != "body" or self.media_type != "application/json":
                    values = [str(value) for value in values if value != "\ud800"]
                yield from ((place, name, value) for value in (values if every else [self.random.choice(values)]))

    def odd(self, schema):
        schema = self.followed(schema)
        if "items" in schema:
            return [[value] * times for value in self.odd(schema["items"]) for times in (1, 2)]
        if "properties" in schema:
            return [dict.fromkeys(schema["properties"], value) for value in ODD["string"]]
        kind = schema.get("type")
        return schema.get("enum", []) + ODD.get(kind if isinstance(kind, str) else "", ODD["string"])

    def send(self, parts):
        address = self.path.format(**{name: quote(str(value), safe="") for name, value in parts["path"].items()})
        body, kind = parts["body"], self.media_type
        if kind == "multipart/form-data":
            body, kind = encode_multipart(BOUNDARY, body), MULTIPART_CONTENT
        elif isinstance(body, dict):
            body, kind = json.dumps(body) if kind else "", "application/json"
        address += f"?{urlencode(parts['query'])}"
        return self.world.client.generic(self.method, address, body, kind, headers=self.headers)

    @property
    def headers(self):
        return getattr(self.scene, "headers", self.world.headers)

    def aim(self, case):
        """Made-up ids alone would get no further than 404."""
        for place, fields in [("path", case.path_parameters), ("query", case.query), ("body", case.body)]:
            for name in fields if isinstance(fields, dict) else ():
                meant = self.attribute(place, name)
                is_id = (meant.endswith("_id") or place == "path") and meant in dir(self.scene)
                if name in self.scene.pinned or (is_id and self.random.random() < 0.9):
                    fields[name] = getattr(self.scene, meant)

    def renew_after(self, status):
        """A write may have used the scene up, as by deleting its row."""
        if self.has_written and (status in (404, 409) or self.method == "DELETE"):
            self.scene, self.has_written = scene_for(self.label, self.world), False
        else:
            self.has_written |= status < 300 and self.method != "GET"
