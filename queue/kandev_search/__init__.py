"""Search in agents' conversations and in the paths that tasks changed."""
