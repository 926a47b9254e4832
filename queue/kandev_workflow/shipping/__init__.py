"""Taking a task's work to a remote, and following its pull request there."""
