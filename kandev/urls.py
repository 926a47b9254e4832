"""The routes of tasks and their queues, which a server answers first. A new app's go into `later_urls.py`."""

from importlib import import_module
from typing import Any

from django.urls import include, path
from django.utils.functional import lazy

import kandev.core.converters  # noqa: F401
from kandev.server import views


def load_later_urls() -> list[Any]:
    """Import the other routes. The server calls this after its start, unless a request has needed them by then."""
    return list(import_module("kandev.later_urls").urlpatterns)


urlpatterns = [
    path("healthz", views.healthz),
    path("", include("kandev_workflow.urls")),
    path("", include("kandev_queue.urls")),
    path("", include(lazy(load_later_urls, list)())),
]

handler400 = views.bad_request
handler404 = views.not_found
handler500 = views.server_error
