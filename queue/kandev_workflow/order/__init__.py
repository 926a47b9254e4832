"""What decides when a task may run: other tasks, and the room in its step."""
