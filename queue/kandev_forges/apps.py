from django.apps import AppConfig


class ForgesConfig(AppConfig):
    name = "kandev_forges"

    def ready(self) -> None:
        from kandev_forges.following import refuse_second_follower
        from kandev_forges.intake import read_source
        from kandev_forges.shipping import start_following_up
        from kandev_workflow import sources, steps

        sources.readers.append(read_source)
        sources.return_guards.append(refuse_second_follower)
        steps.pull_request_template_listeners.append(start_following_up)
