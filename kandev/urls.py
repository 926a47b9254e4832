from django.urls import path

import kandev.core.converters  # noqa: F401
from kandev.server import views

urlpatterns = [
    path("healthz", views.healthz),
    # What `include` returns, but with the module yet to be imported. The views are a fifth of the start.
    path("", ("kandev.routes", None, None)),  # type: ignore[arg-type]
]

handler400 = views.bad_request
handler404 = views.not_found
handler500 = views.server_error
