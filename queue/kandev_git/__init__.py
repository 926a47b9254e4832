"""Runs git and reads its output. It knows nothing of tasks."""
