from django.apps import AppConfig


class NetworkConfig(AppConfig):
    name = "kandev_network"
