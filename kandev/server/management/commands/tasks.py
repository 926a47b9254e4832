from kandev import tasks
from kandev.server.management.clients import ClientCommand


class Command(ClientCommand):
    module = tasks
