"""Runs a project's code: agents, Shell, the set-up command, and git in a task's folder. It knows no app."""
