"""Stores a folder's files for a checkpoint, in git and beside it."""
