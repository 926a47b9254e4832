"""Folders on the server's machine, which may run Windows whatever this one runs."""

import ntpath
import posixpath
import re
from pathlib import PurePath, PurePosixPath, PureWindowsPath

DRIVE_OR_SHARE = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def is_below_root(path: str, root: str) -> bool:
    """Check that a path is strictly below a root, by whole segments: /movies-4k/x is not below /movies."""
    folder = _parse(root)
    return folder.is_absolute() and folder in _parse(path).parents


def is_same_folder(one: str, other: str) -> bool:
    return _parse(one) == _parse(other)


def _parse(path: str) -> PurePath:
    if DRIVE_OR_SHARE.match(path):
        return PureWindowsPath(ntpath.normpath(path))
    return PurePosixPath(posixpath.normpath(path))
