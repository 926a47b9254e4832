"""Tasks' folders: worktrees, sandboxes' clones, changes, merges, checkpoints and Files."""
