"""Sends notifications, by Web Push and through Apprise."""
