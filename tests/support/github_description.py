"""GitHub's own OpenAPI description, and what in a fake's exchanges goes against it."""

import json
from functools import cache

from tests.support.machine import missing
from tests.support.services import TOOLS

FILE = TOOLS / "node_modules/@octokit/openapi/generated/api.github.com.json"
TYPES = {"object": dict, "array": list, "string": str, "integer": int, "number": (int, float), "boolean": bool}


@cache
def _document():
    if not FILE.exists():
        missing("GitHub's OpenAPI description, with `make tools`")
    return json.loads(FILE.read_bytes())


def _followed(part):
    while "$ref" in part:
        _components, kind, name = part["$ref"].removeprefix("#/").split("/")
        part = _document()["components"][kind][name]
    return part


def _operation(method, route):
    return _document()["paths"][route.removeprefix("/api/v3")][method.lower()]


def _content(part):
    return _followed(part)["content"]["application/json"]


def example(route):
    """The answer that the description shows for a GET."""
    return _followed(next(iter(_content(_operation("GET", route)["responses"]["200"])["examples"].values())))["value"]


def _faults(value, schema, where, *, is_whole):
    """A fake's answer may leave fields out, but has none that GitHub's lacks."""
    schema = _followed(schema)
    if value is None:
        return [] if schema.get("nullable") else [f"{where} is null"]
    if (choices := schema.get("oneOf") or schema.get("anyOf")) and "properties" not in schema:
        return min((_faults(value, each, where, is_whole=is_whole) for each in choices), key=len)
    if not isinstance(value, TYPES[schema["type"]]) or value not in schema.get("enum", [value]):
        return [f"{where} cannot be {value!r}"]
    if isinstance(value, list):
        return [fault for each in value for fault in _faults(each, schema["items"], where, is_whole=is_whole)]
    if not isinstance(value, dict):
        return []
    known = schema["properties"]
    found = [f"{where} lacks {name}" for name in schema.get("required", ()) if is_whole and name not in value]
    for name, each in value.items():
        inner = f"{where}.{name}"
        found += _faults(each, known[name], inner, is_whole=is_whole) if name in known else [f"{inner} is unknown"]
    return found


def faults_in(exchange):
    if exchange.route is None:
        return [f"the fake has no route for a {exchange.method}"]
    if not exchange.route.startswith("/api/v3"):
        return []
    operation, where, found = _operation(exchange.method, exchange.route), f"{exchange.method} {exchange.route}", []
    parameters = {
        each["name"]: each["schema"] for each in map(_followed, operation["parameters"]) if each["in"] == "query"
    }
    query = {name: int(value) if name in ("page", "per_page") else value for name, value in exchange.query.items()}
    found += _faults(query, {"type": "object", "properties": parameters}, f"{where} query", is_whole=True)
    if exchange.sent is not None:
        found += _faults(exchange.sent, _content(operation["requestBody"])["schema"], f"{where} body", is_whole=True)
    if exchange.status in (200, 201, 302) and str(exchange.status) not in operation["responses"]:
        found.append(f"{where} never answers {exchange.status}")
    elif exchange.status in (200, 201):
        schema = _content(operation["responses"][str(exchange.status)])["schema"]
        found += _faults(exchange.answer, schema, f"{where} answer", is_whole=False)
    return found
