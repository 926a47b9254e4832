from kandev import send
from kandev.server.management.clients import ClientCommand


class Command(ClientCommand):
    module = send
