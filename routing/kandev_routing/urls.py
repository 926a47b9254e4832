from django.urls import include, path
from rest_framework.routers import SimpleRouter

from kandev_routing.api import history, setup, tasks, webhook

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("queue/tasks", tasks.Tasks, "api-routing-task")
router.register("routing/history", history.History, "api-routing-history")
router.register("routing/servers", setup.Servers, "api-routing-server")
router.register("routing/libraries", setup.Libraries, "api-routing-library")
router.register("routing/rules", setup.Rules, "api-routing-rule")

urlpatterns = [
    path("api/", include(router.urls)),
    path("api/queue/tasks/<int:pk>/classify", tasks.Classify.as_view()),
    path("queue/tasks/<int:pk>/classify", tasks.ClassifyWithoutPrefix.as_view()),
    path("api/routing/lookup", tasks.Lookup.as_view()),
    path("api/routing/health", setup.Health.as_view()),
    path("api/routing/webhook", webhook.WebhookSettings.as_view()),
    path("api/routing/webhook/rotate", webhook.RotateSecret.as_view()),
    path("api/webhook/request", webhook.SeerrWebhook.as_view(), name="seerr-webhook"),
    path("", include("kandev_routing.pages.urls")),
]
