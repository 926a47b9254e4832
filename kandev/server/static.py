"""Serves the apps' static files where they lie, compressed, with no step to collect them."""

from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

# Names carry no hash, so this is also how long a browser may keep old scripts after an upgrade.
HEADERS = {"Cache-Control": "max-age=60, public", "X-Content-Type-Options": "nosniff"}


class Files(StaticFiles):
    def file_response(self, *args: Any, **options: Any) -> Response:
        response = super().file_response(*args, **options)
        response.headers.update(HEADERS)
        return response


_packages: list[Any] = [(app.name, "static") for app in apps.get_app_configs() if Path(app.path, "static").is_dir()]
# Some installers link each file into place.
_routes = [
    *(
        Mount(settings.STATIC_URL + name, Files(directory=path, follow_symlink=True))
        for name, path in settings.STATICFILES_DIRS
    ),
    Mount(settings.STATIC_URL, Files(packages=_packages, follow_symlink=True)),
]
application = Starlette(routes=_routes, middleware=[Middleware(GZipMiddleware, compresslevel=6)])
