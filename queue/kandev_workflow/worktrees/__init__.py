"""A git worktree and branch for each task. Nothing here runs git inside a transaction."""
