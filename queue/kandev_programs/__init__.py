"""What people run in a task's folder, outside its queue: a terminal each, and the task's app."""
