"""Every app's routes."""

from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView

import kandev.core.converters  # noqa: F401
from kandev.server import views
from kandev.workbench.views.access import sign_out

urlpatterns = [
    path("healthz", views.healthz),
    path("resume", views.resume_copy, name="resume-copy"),
    path("admin", RedirectView.as_view(url="/admin/")),
    path("admin/logout/", sign_out),
    path("admin/", admin.site.urls),
    path("api/schema", views.api_schema, name="schema"),
    path("api/docs", views.api_docs, name="api-docs"),
    path("", include("kandev.workbench.urls")),
    path("", include("kandev.joins.urls")),
    path("", include("kandev_workflow.urls")),
    path("", include("kandev_reviews.urls")),
    path("", include("kandev_worktrees.urls")),
    path("", include("kandev_files.urls")),
    path("", include("kandev_network.urls")),
    path("", include("kandev_forges.urls")),
    path("", include("kandev_runner.urls")),
    path("", include("kandev_programs.urls")),
    path("", include("kandev_queue.urls")),
    path("", include("kandev_minutes.urls")),
    path("", include("kandev_recordings.urls")),
    path("", include("kandev_sessions.urls")),
    path("", include("kandev.session_routes")),
    path("", include("kandev_routing.urls")),
    path("", include("kandev_schedules.urls")),
    path("", include("kandev_search.urls")),
    path("", include("kandev_notifications.urls")),
]

handler400 = views.bad_request
handler404 = views.not_found
handler500 = views.server_error
