"""What each sandboxed task may reach, what it has asked for, and the notices of what was refused."""
