"""The `kandev` program with one thing changed, for a benchmark to show what that thing buys."""

import sys


def variant(path, change):
    path.write_text(f"#!{sys.executable}\nimport contextlib\n{change}\nfrom kandev.cli import main\nmain()\n")
    path.chmod(0o755)
    return path
