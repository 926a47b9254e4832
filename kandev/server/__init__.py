"""The processes that Kandev runs as."""
