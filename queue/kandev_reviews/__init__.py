"""A second agent's review of a task's diff: its session, what it is told, its comments and its verdict.

What a verdict does to the task is in `kandev_workflow.review_moves`.
"""
