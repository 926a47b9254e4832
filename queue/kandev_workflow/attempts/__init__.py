"""Several attempts at one task. Each is a task of its own, and `kandev_tasks.attempts` lets only one land."""
