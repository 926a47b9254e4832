"""Tasks' folders: worktrees, sandboxes' clones, changes, merges and checkpoints."""
