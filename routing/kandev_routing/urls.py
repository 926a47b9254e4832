from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from kandev_routing import stand_in
from kandev_routing.api import history as history_api
from kandev_routing.api import setup as setup_api
from kandev_routing.api import tasks, webhook
from kandev_routing.views import history, queue, rules, setup

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("queue/tasks", tasks.Tasks, "api-routing-task")
router.register("routing/history", history_api.History, "api-routing-history")
router.register("routing/servers", setup_api.Servers, "api-routing-server")
router.register("routing/libraries", setup_api.Libraries, "api-routing-library")
router.register("routing/rules", setup_api.Rules, "api-routing-rule")

pages = [
    path("routing", queue.queue, name="routing-queue"),
    path("routing/from/<int:start>", queue.queue, name="routing-queue"),
    path("routing/search", queue.search, name="routing-search"),
    path("routing/add", queue.add, name="routing-add"),
    path("routing/history", history.listing, name="routing-history"),
    path("routing/history/<int:pk>", history.entry, name="routing-entry"),
    path("routing/history/<int:pk>/check", history.check, name="routing-check"),
    path("routing/history/<int:pk>/monitor", history.monitor, name="routing-monitor"),
    path("routing/history/<int:pk>/refile/<int:library_id>", history.refile, name="routing-refile"),
    path("routing/history/<int:pk>/row", history.row, name="routing-row"),
    path("routing/dismissed", history.dismissed, name="routing-dismissed"),
    path("routing/dismissed/<int:pk>/restore", history.restore, name="routing-restore"),
    path("routing/rules", rules.listing, name="routing-rules"),
    path("routing/rules/new", rules.rule, name="routing-rule"),
    path("routing/rules/<int:pk>", rules.rule, name="routing-rule"),
    path("routing/rules/new/preview", rules.preview),
    path("routing/rules/<int:pk>/preview", rules.preview),
    path("routing/rules/<int:pk>/move/<int:position>", rules.move, name="routing-rule-move"),
    path("routing/rules/<int:pk>/delete", rules.delete, name="routing-rule-delete"),
    path("routing/health", setup.health, name="routing-health"),
    path("routing/setup", setup.overview, name="routing-setup"),
    path("routing/setup/rotate", setup.rotate_secret, name="routing-rotate"),
    path("routing/seerr", setup.connection, name="routing-seerr"),
    path("routing/seerr/delete", setup.delete_connection, name="routing-seerr-delete"),
    path("routing/servers/new", setup.server, name="routing-server"),
    path("routing/servers/new/test", setup.try_server),
    path("routing/servers/<int:pk>", setup.server, name="routing-server"),
    path("routing/servers/<int:pk>/test", setup.try_server),
    path("routing/servers/<int:pk>/delete", setup.delete_server, name="routing-server-delete"),
    path("routing/libraries/new", setup.library, name="routing-library"),
    path("routing/libraries/<int:pk>", setup.library, name="routing-library"),
    path("routing/libraries/<int:pk>/delete", setup.delete_library, name="routing-library-delete"),
]

urlpatterns = [
    path("api/", include(router.urls)),
    path("api/queue/tasks/<int:pk>/classify", tasks.Classify.as_view()),
    path("queue/tasks/<int:pk>/classify", tasks.ClassifyWithoutPrefix.as_view()),
    path("api/routing/lookup", tasks.Lookup.as_view()),
    path("api/routing/health", setup_api.Health.as_view()),
    path("api/routing/webhook", webhook.WebhookSettings.as_view()),
    path("api/routing/webhook/rotate", webhook.RotateSecret.as_view()),
    path("api/routing/seerr", webhook.Connection.as_view()),
    re_path(rf"^{stand_in.BASE[1:]}/(?P<kind>radarr|sonarr)/api/v3/(?P<route>.+)$", stand_in.answer),
    path("api/webhook/request", webhook.SeerrWebhook.as_view(), name="seerr-webhook"),
    *pages,
]
