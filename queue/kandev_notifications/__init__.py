"""Tells people of events, by Web Push and through Apprise."""
