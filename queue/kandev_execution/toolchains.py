"""Finds the folders that programs need in order to run, without the logins that their users keep beside them."""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings

from kandev_execution.shares import SYSTEM, real, search_path, user_homes

# A folder with one of these is an installation, and nothing else.
WHOLE = ("pyvenv.cfg", "conda-meta", "go.env", "jmods")
# Of any other folder above a `bin`, only these parts: ~/.cargo and ~/.docker also hold credentials.
PARTS = ("lib", "lib64", "libexec", "include", "share", "versions", "version", "installs", "plugins")
# What a version manager looks for in the home, by a name in its folder on PATH.
MANAGED = {
    ".cargo": [".rustup"],
    ".asdf": [".asdf/installs", ".asdf/plugins", ".tool-versions"],
    "mise": [".local/share/mise/installs", ".config/mise/config.toml"],
    ".volta": [".volta/tools"],
}
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def toolchains() -> tuple[Path, ...]:
    """Those on the server's PATH. Installing a program changes its folder's time, and so is noticed."""
    return _toolchains(tuple((folder, folder.stat().st_mtime_ns) for folder in search_path() if os.path.isdir(folder)))


@lru_cache(maxsize=1)
def _toolchains(folders: tuple[tuple[Path, int], ...]) -> tuple[Path, ...]:
    found = []
    for folder, _changed in folders:
        found += _installation(folder)
        # The system's own have thousands of programs, and their links stay in the system.
        if real(folder) not in (Path("/usr/bin"), Path("/usr/sbin")):
            with contextlib.suppress(OSError):
                found += [path for link in folder.iterdir() if link.is_symlink() for path in _program(link)]
    return tuple(dict.fromkeys(found))


def managed() -> list[Path]:
    names = {part for folder in search_path() for part in folder.parts}
    return [Path.home() / path for name, paths in MANAGED.items() if name in names for path in paths]


@cache
def own_python() -> list[Path]:
    """For Shell, and for the relay to Kandev's tools."""
    packages = Path(__file__).parents[1].glob("kandev_*")
    return [Path(sys.executable), Path(sys.prefix), Path(sys.base_prefix), settings.PACKAGE, *packages]


def program_of(command: Sequence[str], path: str | None) -> list[Path]:
    """The program, and the script that it is given, as in `python /srv/agent.py`."""
    program = shutil.which(command[0], path=path)
    scripts = [Path(word) for word in command[1:] if word.startswith("/") and os.path.isfile(word)]
    found = _program(Path(program)) if program and program.startswith("/") else []
    return found + [each for script in scripts for each in (script, *_packages(real(script)))]


def _program(path: Path) -> list[Path]:
    target = real(path)
    if not target.is_file() or not os.access(target, os.X_OK):
        return []
    # A virtual environment's python is a link out of it.
    homes = [each.parent for each in {path, target} if each.parent.name == "bin"]
    found = [path, *_packages(target), *(each for folder in homes for each in _installation(folder))]
    interpreters = [folder / "python" for folder in homes if (folder.parent / "pyvenv.cfg").exists()]
    return found + [each for python in interpreters for each in (python, *_installation(real(python).parent))]


def _packages(path: Path) -> list[Path]:
    return [folder for folder in path.parents if folder.name == "node_modules"][-1:]


def _installation(folder: Path) -> list[Path]:
    prefix = real(folder).parent
    if folder.name not in ("bin", "sbin", "shims"):
        return [folder, *_packages(folder)]
    if prefix in user_homes() or prefix == Path("/"):
        return [folder]
    if any(os.path.lexists(prefix / name) for name in WHOLE):
        return [folder, prefix]
    # ~/.local/share is where every program keeps its data.
    parts = [prefix / name for name in PARTS if (prefix.name, name) != (".local", "share")]
    return [folder, *(part for part in parts if real(part).is_relative_to(prefix))]


def system() -> list[Path]:
    certificates = [Path(os.environ[name]) for name in CERTIFICATES if os.environ.get(name, "").startswith("/")]
    # On most systems, the resolver's file is a link into /run.
    return [*SYSTEM, Path("/etc/resolv.conf"), *certificates]


def system_for_git() -> list[Path]:
    """Each mount costs about a millisecond, and all of /etc would need one for each of its private files."""
    settings = ("alternatives", "gitconfig", "ld.so.cache", "localtime", "passwd")
    return [*(path for path in SYSTEM if path.name not in ("etc", "sys")), *(Path("/etc", name) for name in settings)]


@cache
def private_settings() -> tuple[Path, ...]:
    """What /etc keeps from other users and not from this one, such as the server's own environment file."""
    return tuple(_private(Path("/etc")))


def _private(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    yield Path(entry)
            elif entry.is_dir(follow_symlinks=False):
                yield from _private(Path(entry))
