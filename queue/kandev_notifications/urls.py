from django.urls import include, path
from rest_framework.routers import SimpleRouter

from kandev_notifications import api, views

router = SimpleRouter(trailing_slash=False)
router.register("api/notification-targets", api.TargetViewSet, "api-notification-target")

settings = [
    path("new", views.add, name="settings-notification-add"),
    path("browser", views.BrowserView.as_view()),
    path("<id:target_id>", views.edit, name="settings-notification"),
    path("<id:target_id>/remove", views.remove, name="settings-notification-remove"),
]

urlpatterns = [
    path("manifest.webmanifest", views.manifest, name="manifest"),
    path("service-worker.js", views.service_worker),
    path("home/away", views.while_away, name="home-away"),
    path("home/read", views.mark_read, name="home-read"),
    path("looking", views.LookView.as_view()),
    path("settings/notifications", views.overview, name="settings-notifications"),
    path("settings/notifications/", include(settings)),
    *router.urls,
]
