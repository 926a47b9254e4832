from kandev import new
from kandev.server.management.clients import ClientCommand


class Command(ClientCommand):
    module = new
