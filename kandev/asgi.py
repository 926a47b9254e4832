import os

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "kandev.settings")
http = get_asgi_application()

# These need the models, which the line above has loaded.
from kandev.accounts.sockets import SignedInSockets  # noqa: E402
from kandev_queue.consumer import QueueConsumer  # noqa: E402

application = ProtocolTypeRouter({"http": http, "websocket": SignedInSockets(QueueConsumer.as_asgi())})
