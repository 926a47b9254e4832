from kandev.cli import send
from kandev.cli.management.clients import ClientCommand


class Command(ClientCommand):
    module = send
