"""Several attempts at one task. Each is a task of its own, and `kandev_tasks.attempt_landings` lets only one land."""
