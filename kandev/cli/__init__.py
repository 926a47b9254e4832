"""The `kandev` command."""

import gc
import os
import sys
from importlib import import_module

from django.core.exceptions import ImproperlyConfigured

from kandev.cli.overview import OVERVIEW
from kandev.core.imports import hiding


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
        return print(OVERVIEW)

    if sys.argv[1:2] in (["new"], ["send"], ["tasks"]):
        import_module(f"kandev.cli.{sys.argv[1]}").main(sys.argv[2:])
        return None

    if sys.argv[1:2] == ["demo"]:
        from kandev.demo import command

        return command.main(sys.argv[2:])

    if sys.argv[1:] in (["--version"], ["version"]):
        from importlib.metadata import version

        # Django would print its own.
        return print(version("kandev"))

    # By default, the collector would walk over Django's modules again and again while they load.
    gc.set_threshold(50_000)
    if sys.argv[1:2] == ["serve"]:
        # `web.Server` turns it on again once everything is loaded.
        gc.disable()
        # DRF loads these for fields, a browsable API and a test client that Kandev does not use.
        # tests/benchmarks/start.py measures each saving.
        with hiding("django.contrib.postgres", "markdown", "pygments", "requests", "yaml"):
            import rest_framework.compat  # noqa: F401
    os.environ["DJANGO_SETTINGS_MODULE"] = "kandev.settings"
    from django.conf import settings
    from django.core.management import execute_from_command_line

    try:
        # Django would postpone this error, then show it as a traceback.
        settings.INSTALLED_APPS  # noqa: B018
    except ImproperlyConfigured as error:
        sys.exit(f"kandev: {error}")
    return execute_from_command_line(["kandev", *sys.argv[1:]])
