"""Saves a folder's files in git and beside it, and puts them back. `top` is the folder's path."""
