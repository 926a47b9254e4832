import os
from typing import Any

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kandev.settings")
http = get_asgi_application()

# These need the models, which the line above has loaded.
from kandev.accounts.sockets import SignedInSockets  # noqa: E402
from kandev_queue.consumer import QueueConsumer  # noqa: E402


async def _terminal(scope: Any, receive: Any, send: Any) -> None:
    from kandev_programs.consumer import TerminalSocket

    await TerminalSocket(scope, receive, send).serve()


sockets = SignedInSockets(QueueConsumer.as_asgi(), {"/ws/terminal": _terminal})
application = ProtocolTypeRouter({"http": http, "websocket": sockets})
