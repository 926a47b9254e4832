"""Pushes a task's work to a remote, and follows its pull request there."""
