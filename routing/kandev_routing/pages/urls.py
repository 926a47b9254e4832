from django.urls import path

from kandev_routing.pages import history, queue, rules, setup

urlpatterns = [
    path("routing", queue.queue, name="routing-queue"),
    path("routing/from/<int:start>", queue.queue, name="routing-queue"),
    path("routing/search", queue.search, name="routing-search"),
    path("routing/add", queue.add, name="routing-add"),
    path("routing/history", history.listing, name="routing-history"),
    path("routing/history/<int:pk>", history.entry, name="routing-entry"),
    path("routing/history/<int:pk>/check", history.check, name="routing-check"),
    path("routing/rules", rules.listing, name="routing-rules"),
    path("routing/rules/new", rules.rule, name="routing-rule"),
    path("routing/rules/<int:pk>", rules.rule, name="routing-rule"),
    path("routing/rules/<int:pk>/move/<int:position>", rules.move, name="routing-rule-move"),
    path("routing/rules/<int:pk>/delete", rules.delete, name="routing-rule-delete"),
    path("routing/health", setup.health, name="routing-health"),
    path("routing/setup", setup.overview, name="routing-setup"),
    path("routing/setup/rotate", setup.rotate_secret, name="routing-rotate"),
    path("routing/servers/new", setup.server, name="routing-server"),
    path("routing/servers/new/test", setup.try_server),
    path("routing/servers/<int:pk>", setup.server, name="routing-server"),
    path("routing/servers/<int:pk>/test", setup.try_server),
    path("routing/servers/<int:pk>/delete", setup.delete_server, name="routing-server-delete"),
    path("routing/libraries/new", setup.library, name="routing-library"),
    path("routing/libraries/<int:pk>", setup.library, name="routing-library"),
    path("routing/libraries/<int:pk>/delete", setup.delete_library, name="routing-library-delete"),
]
