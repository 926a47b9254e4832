"""What a release's manual promised. To record a release, run this in its checkout:

DJANGO_SETTINGS_MODULE=tests.settings python -m tests.releases.surface > tests/releases/NUMBER/surface.json
"""

import contextlib
import hashlib
import io
import json
import re
from importlib import import_module
from pathlib import Path

import django
from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver

ROOT = Path(__file__).parents[2]


def sources():
    """Each module's name and file."""
    for package in [ROOT / "kandev", *ROOT.glob("[qrs]*/kandev_*")]:
        for file in sorted(package.rglob("*.py")):
            if file.stem != "__main__":
                yield ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"), file


def migrations():
    files = {name: file for name, file in sources() if ".migrations." in name}
    return {name: hashlib.sha256(file.read_text().encode()).hexdigest() for name, file in files.items()}


def routes(resolver=None, prefix="/"):
    for pattern in (resolver or get_resolver()).url_patterns:
        route = prefix + re.sub(r"\(\?P<[^)]+\)|<[^>]+>", "{}", str(pattern.pattern)).strip("^$")
        if isinstance(pattern, URLResolver):
            yield from routes(pattern, route)
        elif route.startswith(("/api/", "/healthz")):
            yield route


def api():
    """For each operation, its parameters and its bodies' members. A "!" marks one that a request must have."""
    from drf_spectacular.generators import SchemaGenerator

    schema = SchemaGenerator().get_schema(public=True)

    def members(body):
        for content in body.get("content", {}).values():
            name = content["schema"].get("$ref", "").rpartition("/")[2]
            shape = schema["components"]["schemas"].get(name, content["schema"])
            yield from ((member, member in shape.get("required", ())) for member in shape.get("properties", ()))

    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            queries = [one for one in operation.get("parameters", ()) if one["in"] != "path"]
            taken = [(f"?{one['name']}", one.get("required", False)) for one in queries]
            taken += members(operation.get("requestBody", {}))
            given = [f"->{name}" for answer in operation["responses"].values() for name, _ in members(answer)]
            yield f"{method.upper()} {re.sub('{[^}]+}', '{}', path)}", _words(taken, given)


def actions():
    from kandev_queue.actions import ACTIONS
    from kandev_queue.consumer import SUBSCRIBABLE

    for name, (shape, _) in [*ACTIONS.items(), *((f"{key}.subscribe", one) for key, one in SUBSCRIBABLE.items())]:
        yield name, _words((member, field.required) for member, field in shape.fields.items())


def commands():
    for name, app in get_commands().items():
        if app.startswith("kandev"):
            options = load_command_class(app, name).create_parser("kandev", name)._actions
            positions = [one for one in options if not one.option_strings]
            taken = [(flag, one.required) for one in options for flag in one.option_strings]
            taken += [(f"#{place}", one.required) for place, one in enumerate(positions, 1)]
            yield name, _words(taken)
    # These run before Django's settings are loaded.
    for module in ("kandev.cli.new", "kandev.cli.tasks", "kandev.cli.send", "kandev.demo.command"):
        with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
            import_module(module).main(["--help"])
        yield (
            f"{module.removesuffix('.command').rpartition('.')[2]} --help",
            _words((flag, False) for flag in re.findall(r"^  (--[\w-]+)", shown.getvalue(), re.M)),
        )


def setting_names():
    """The environment variables that the code reads."""
    return {name for _, file in sources() for name in re.findall(r'"([A-Z]+_[A-Z0-9_]+)"', file.read_text())}


def _words(taken, given=()):
    return " ".join(sorted({name + "!" * required for name, required in taken} | set(given)))


if __name__ == "__main__":
    django.setup()
    manual = set(re.findall(r"[\w-]+", " ".join(page.read_text() for page in ROOT.glob("docs/*.md"))))

    def shown(words):
        return " ".join(
            word for word in words.split() if word.removeprefix("->").lstrip("?") in manual or {"#", "!"} & set(word)
        )

    found = {
        "routes": sorted(set(routes())),
        "settings": sorted(name for name in setting_names() & manual if name.startswith(("KANDEV_", "REQUESTS_"))),
        "migrations": migrations(),
    }
    found |= {kind.__name__: {name: shown(words) for name, words in kind()} for kind in (api, actions, commands)}
    print(json.dumps(found, indent=1, sort_keys=True))
