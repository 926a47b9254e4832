import os
from typing import Any

from channels.routing import ProtocolTypeRouter
from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kandev.settings")
django_application = get_asgi_application()

# These need the models, which the line above has loaded.
from kandev.accounts.sockets import SignedInSockets  # noqa: E402
from kandev.server.limits import is_for_an_app  # noqa: E402
from kandev_queue.consumer import QueueConsumer  # noqa: E402


async def _http(scope: Any, receive: Any, send: Any) -> None:
    if scope["path"].startswith(settings.STATIC_URL):
        from kandev.server import static

        await static.application(scope, receive, send)
    else:
        await django_application(scope, receive, send)


async def _terminal(scope: Any, receive: Any, send: Any) -> None:
    from kandev_programs.consumer import TerminalSocket

    await TerminalSocket(scope, receive, send).serve()


sockets = SignedInSockets(QueueConsumer.as_asgi(), {"/ws/terminal": _terminal})
own = ProtocolTypeRouter({"http": _http, "websocket": sockets})


async def _with_apps(scope: Any, receive: Any, send: Any) -> None:
    if is_for_an_app(dict(scope["headers"]).get(b"host", b"").decode("latin-1")):
        from kandev_programs.proxy import access

        await access.serve(scope, receive, send)
    else:
        await own(scope, receive, send)


application: Any = _with_apps if settings.APP_URL else own
