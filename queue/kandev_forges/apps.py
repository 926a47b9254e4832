from django.apps import AppConfig


class ForgesConfig(AppConfig):
    name = "kandev_forges"

    def ready(self) -> None:
        from kandev_forges.follow_ups import start_following_up
        from kandev_forges.pull_request_sync import refuse_second_follower
        from kandev_forges.repository_forges import describe_forge
        from kandev_forges.task_sources import read_source
        from kandev_workflow import sources, steps
        from kandev_worktrees import repositories

        sources.readers.append(read_source)
        sources.return_guards.append(refuse_second_follower)
        steps.pull_request_template_listeners.append(start_following_up)
        repositories.forge_finders.append(describe_forge)
