"""What a program may rely on. To record a release, run this in its checkout:

DJANGO_SETTINGS_MODULE=tests.settings python -m tests.releases.names > tests/releases/NUMBER/names.json
"""

import ast
import contextlib
import enum
import hashlib
import inspect
import io
import json
import re
from importlib import import_module
from pathlib import Path

import django
from django.conf import settings
from django.core.management import get_commands, load_command_class
from django.db.models import Model
from django.urls import URLResolver, get_resolver


def sources():
    """Each module's name and file."""
    root = Path(import_module("kandev").__file__).parents[1]
    for package in [root / "kandev", *root.glob("[qrs]*/kandev_*")]:
        for file in sorted(package.rglob("*.py")):
            if file.stem != "__main__":
                yield ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"), file


def arguments(thing):
    """As in a `def`, with "..." for each default. None for what takes no arguments of ours, such as a property."""
    if not callable(thing) or isinstance(thing, enum.EnumType):
        return None
    try:
        parameters = inspect.signature(thing).parameters.values()
    except ValueError:
        return None
    bare = [
        one.replace(annotation=one.empty, default=one.empty if one.default is one.empty else 0) for one in parameters
    ]
    prefix = "async " if inspect.iscoroutinefunction(thing) else ""
    return prefix + str(inspect.Signature(bare)).replace("=0", "=...")


def defined(body, owner, prefix=""):
    """Functions, classes, methods, models' fields and enumerations' members."""
    has_fields = isinstance(owner, type) and issubclass(owner, Model | enum.Enum)
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if not node.name.startswith("_") and node.name != "Meta":
                thing = getattr(owner, node.name)
                yield prefix + node.name, arguments(thing)
                if isinstance(node, ast.ClassDef):
                    yield from defined(node.body, thing, f"{prefix}{node.name}.")
        elif has_fields and isinstance(node, ast.Assign) and hasattr(owner, node.targets[0].id):
            yield prefix + node.targets[0].id, None


def modules():
    return {
        name: dict(defined(ast.parse(file.read_text()).body, import_module(name)))
        for name, file in sources()
        if ".migrations." not in name
    }


def migrations():
    files = {name: file for name, file in sources() if ".migrations." in name}
    return {name: hashlib.sha256(file.read_text().encode()).hexdigest() for name, file in files.items()}


def routes(resolver=None, prefix="/"):
    for pattern in (resolver or get_resolver()).url_patterns:
        route = prefix + re.sub("<[^>]+>", "{}", str(pattern.pattern))
        if not isinstance(pattern, URLResolver):
            yield route
            view = getattr(pattern.callback, "view_class", None)
            yield from (f"{route} {verb}" for verb in ("get", "post", "put", "patch", "delete") if hasattr(view, verb))
        elif route != "/admin/":
            yield from routes(pattern, route)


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
    # These two run before Django's settings are loaded.
    for module in ("kandev.send", "kandev.demo.command"):
        with contextlib.redirect_stdout(io.StringIO()) as shown, contextlib.suppress(SystemExit):
            import_module(module).main(["--help"])
        yield module, _words((flag, False) for flag in re.findall(r"^  (--[\w-]+)", shown.getvalue(), re.M))


def setting_names():
    """The environment variables that the code reads, and the Django settings that it makes."""
    variables = {name for _, file in sources() for name in re.findall(r'"(KANDEV_[A-Z0-9_]+)"', file.read_text())}
    return variables | {name for name in vars(import_module("kandev.settings")) if name.isupper()} & set(dir(settings))


def _words(taken, given=()):
    return " ".join(sorted({name + "!" * required for name, required in taken} | set(given)))


if __name__ == "__main__":
    django.setup()
    names = {"modules": modules(), "migrations": migrations()}
    names |= {"routes": sorted(set(routes())), "settings": sorted(setting_names())}
    names |= {"api": dict(api()), "actions": dict(actions()), "commands": dict(commands())}
    print(json.dumps(names, indent=1, sort_keys=True))
