"""Finds the ignored and large files that were moved since a checkpoint. Having no copy, they must move back."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from kandev_git.checkpoints.detail_store import DetailStore
from kandev_git.checkpoints.details import folders_of, identity_of
from kandev_git.checkpoints.store import Part
from kandev_git.safe_paths import open_parent, stat_or_none
from kandev_git.snapshots import Snapshot


def find_moved(top: str, prefix: str, files: Snapshot, target: Part, new: Iterable[str]) -> dict[str, str]:
    """Map each moved file's path to its earlier one. `new` names the files that the checkpoint's tree lacks."""

    def identity(name: str) -> list[int]:
        found = stat_or_none(top, prefix + name)
        return identity_of(found) if found else []

    table = DetailStore.of(top).read_json(target.identities) or {}
    unsaved: dict[str, list[int]] = {name.removesuffix("/"): known for name, known in table.items()}
    if not (left := [name for name, known in unsaved.items() if identity(name)[:1] != known[:1]]):
        return {}
    loose = {name.removesuffix("/") for name in [*new, *files.ignored, *files.left_out]}
    loose |= {folder for name in loose for folder in folders_of(name)}
    by_inode = {found[0]: name for name in loose if (found := identity(name))}
    renamed, moved = sorted(set(_renamed_folders(files, target)), reverse=True), {}
    for name in left:
        places = []
        # A new file may get the inode of a deleted one.
        if (twin := by_inode.get(unsaved[name][0])) and (
            identity(twin) == unsaved[name] or PurePosixPath(twin).name == PurePosixPath(name).name
        ):
            places.append(twin)
        if not identity(name):
            places += [now + name.removeprefix(before) for before, now in renamed if name.startswith(before)]
        for place in places:
            is_new = place not in unsaved and place not in moved and identity(place)
            if is_new and not files.git.run("ls-tree", target.tree, "--", f":(literal){place}"):
                moved[place] = name
                break
    return moved


def _renamed_folders(files: Snapshot, target: Part) -> Iterator[tuple[str, str]]:
    """Infer folders' renames from those of tracked files. Each ends in a slash, and the top one is blank."""
    items = files.git.items("diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", target.tree, files.tree)
    for old, new in zip(items[1::3], items[2::3], strict=True):
        before, now = old.split("/"), new.split("/")
        while before and now and before[-1] == now[-1]:
            before, now = before[:-1], now[:-1]
            yield "".join(f"{part}/" for part in before), "".join(f"{part}/" for part in now)


def move_back(top: str, prefix: str, moved: dict[str, str]) -> None:
    """Move each whose old place is free. The others stay where they are."""
    for now, before in sorted(moved.items(), reverse=True):
        if stat_or_none(top, prefix + before):
            continue
        with suppress(OSError):
            with (
                open_parent(top, prefix + now) as (source, name),
                open_parent(top, prefix + before, create=True) as (target, old_name),
            ):
                os.rename(name, old_name, src_dir_fd=source, dst_dir_fd=target)
            for emptied in reversed(folders_of(now)):
                with open_parent(top, prefix + emptied) as (folder, name):
                    os.rmdir(name, dir_fd=folder)
