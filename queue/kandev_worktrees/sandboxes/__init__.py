"""A sandboxed task's folder, and the way that its work comes out.

Outside, the folder is a linked worktree like any other. Inside, its .git points to a clone that borrows the
repository's objects, so the agent's git settings, hooks and branches exist only there. Kandev reads the folder
through a third git folder, the store, which the agent cannot write.
"""
