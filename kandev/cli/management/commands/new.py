from kandev.cli import new
from kandev.cli.management.clients import ClientCommand


class Command(ClientCommand):
    module = new
