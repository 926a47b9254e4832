from kandev.cli import tasks
from kandev.cli.management.clients import ClientCommand


class Command(ClientCommand):
    module = tasks
