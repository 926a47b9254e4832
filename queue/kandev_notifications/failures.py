from kandev_notifications.models import Problem

# For one whole send. It is shorter than the sender's lease.
DEADLINE_SECONDS = 15


class Undelivered(Exception):
    def __init__(self, problem: Problem, status: int | None = None) -> None:
        super().__init__(problem, status)
        self.problem, self.status = problem, status
