"""Finds the folders that programs need in order to run, without the logins that their users keep beside them."""

import contextlib
import itertools
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from django.conf import settings

from kandev_execution.mounts import Access, Mounts
from kandev_execution.shares import SYSTEM, overlaps, real, search_path, user_homes

# A folder with one of these is a version manager's, an environment or Homebrew's. All of it is needed.
MANAGER = re.compile(r"pyvenv\.cfg|conda-meta|Cellar|installs|versions")
# So is all of an SDK that was unpacked. A git checkout may have these too, and be somebody's own.
UNPACKED = re.compile(r"(?i)licen[cs]e(\.\w+)?|copying|version|go\.env|jmods")
# But for what its users put there. Homebrew's databases are in `var`.
PRIVATE = re.compile(
    r"(?i)var|.*(credential|secret|token|history).*|\.(condarc|env|netrc|npmrc|pypirc).*|(auth|config)\.\w+|.*\.key"
)
# Of any other folder above a `bin`, only these parts: ~/.cargo and ~/.docker also hold credentials.
PARTS = ("lib", "lib64", "libexec", "include", "share")
# What a tool writes in its own folder. A task has its own.
WRITTEN = ("cache", "downloads", "log", "tmp")
# What a version manager looks for elsewhere in the home, by a name in its folder on PATH.
MANAGED = {
    ".cargo": [".rustup/settings.toml", ".rustup/toolchains"],
    ".asdf": [".tool-versions", ".asdfrc"],
    "mise": [".config/mise/config.toml", ".tool-versions"],
    ".volta": [".volta/tools"],
}
CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"),
)
CERTIFICATE_FOLDERS = ("/etc/ssl", "/etc/pki", "/etc/ca-certificates")
# Variables that tell where a tool is, or which version to run. Those that name a place to write are left out.
LOCATION = re.compile(r"(?!CARGO_HOME|GOPATH|CONDA_PREFIX|XDG_|.*CACHE)\w*(ROOT|HOME|DIR|PREFIX|CELLAR|PATH)")
VERSION = re.compile(r"(\w+ENV|ASDF_\w+|MISE_\w+)_VERSION|RUSTUP_TOOLCHAIN")
# A search for links gives up after this many files.
MAX_SEARCHED = 20_000


def toolchains() -> tuple[Path, ...]:
    """Return the paths that the programs on PATH need. They are cached until a folder on PATH changes."""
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
    return tuple(dict.fromkeys([*found, *_managed()]))


def _managed() -> list[Path]:
    names = {part for folder in search_path() for part in folder.parts}
    return [Path.home() / path for name, paths in MANAGED.items() if name in names for path in paths]


def private_parts(paths: tuple[Path, ...]) -> Iterator[Path]:
    """Yield what a user has put at the top of the installations among these, and must not be read."""
    for folder in _installations_among(paths):
        for entry in _entries(folder):
            if not entry.is_symlink() and (PRIVATE.fullmatch(entry.name) or _is_kept_from_others(entry, folder)):
                yield Path(entry)
        yield folder / "etc/npmrc"


@lru_cache(maxsize=8)
def _installations_among(paths: tuple[Path, ...]) -> list[Path]:
    return [path for path in paths if _is_installed(path) and not overlaps(real(path), SYSTEM)]


def in_home(mounts: Mounts) -> Iterator[tuple[str, Path]]:
    """Yield what the tools on PATH may look for in the home's dot-folders, each with its place there."""
    homes, prefixes = (Path.home(), real(Path.home())), dict.fromkeys(folder.parent for folder in search_path())
    installations = _installations_among(tuple(prefixes))
    for path in [*_managed(), *installations]:
        place = next((str(path.relative_to(home)) for home in homes if path.is_relative_to(home)), "")
        if not place.startswith(".") or not os.path.exists(path) or not mounts.shows(real(path)):
            continue
        if path in installations:
            # Part by part, so that the tool can write beside them.
            yield from ((f"{place}/{entry.name}", Path(entry)) for entry in _entries(path) if entry.name not in WRITTEN)
        else:
            yield place, path


def user_packages() -> Iterator[tuple[str, Path]]:
    """Yield where `pip install --user` has put packages, each with its place below the home."""
    for folder in Path.home().glob(".local/lib/python3*/site-packages"):
        yield str(folder.relative_to(Path.home())), folder


def variables(mounts: Mounts) -> dict[str, str]:
    """Return the server's variables that choose a version, or that name only what the sandbox can read."""

    def is_readable(path: str) -> bool:
        return path.startswith("/") and mounts.access_to(real(Path(path))) == Access.READ

    return {
        name: value
        for name, value in os.environ.items()
        if VERSION.fullmatch(name)
        or (LOCATION.fullmatch(name) and value and all(map(is_readable, filter(None, value.split(os.pathsep)))))
    }


def links_in(folder: Path) -> Iterator[Path]:
    """Yield the links that lead out of a folder, to anywhere but the system's own."""
    waiting = [folder]
    for entry in itertools.islice((entry for each in waiting for entry in _entries(each)), MAX_SEARCHED):
        if not entry.is_symlink():
            waiting += [Path(entry)] * (entry.is_dir() and entry.name not in ("node_modules", ".git"))
        elif not f"{os.path.realpath(entry)}/".startswith(tuple(f"{each}/" for each in (real(folder), *SYSTEM))):
            yield Path(entry)


@cache
def own_python() -> list[Path]:
    """Return the paths of Kandev's own Python, for Shell and the relay to its tools."""
    packages = Path(__file__).parents[1].glob("kandev_*")
    return [Path(sys.executable), Path(sys.prefix), Path(sys.base_prefix), settings.PACKAGE, *packages]


def program_of(command: Sequence[str], path: str | None) -> list[Path]:
    """Return the paths of the program, and of the script that it is given, as in `python /srv/agent.py`."""
    program = shutil.which(command[0], path=path)
    scripts = [Path(word) for word in command[1:] if word.startswith("/") and os.path.isfile(word)]
    found = _program(Path(program)) if program and program.startswith("/") else []
    return found + [each for script in scripts for each in (script, *_packages(real(script)))]


def _program(path: Path) -> list[Path]:
    target = real(path)
    if not os.path.isfile(target) or not os.access(target, os.X_OK):
        return []
    # A virtual environment's python is a link out of it.
    homes = [each.parent for each in {path, target} if each.parent.name == "bin"]
    found = [path, *_packages(target), *(each for folder in homes for each in _installation(folder))]
    interpreters = [folder / "python" for folder in homes if os.path.exists(folder.parent / "pyvenv.cfg")]
    return found + [each for python in interpreters for each in (python, *_installation(real(python).parent))]


def _packages(path: Path) -> list[Path]:
    return [folder for folder in path.parents if folder.name == "node_modules"][-1:]


def _installation(folder: Path) -> list[Path]:
    prefix = real(folder).parent
    if folder.name not in ("bin", "sbin", "shims"):
        return [folder, *_packages(folder)]
    if prefix in user_homes() or prefix == Path("/"):
        return [folder]
    if _is_installed(prefix):
        return [folder, prefix]
    # ~/.local/share is where every program keeps its data.
    parts = [prefix / name for name in PARTS if (prefix.name, name) != (".local", "share")]
    return [folder, *(part for part in parts if real(part).is_relative_to(prefix))]


def _is_installed(folder: Path) -> bool:
    is_everyones = folder.name == ".local" or folder == Path("/") or real(folder) in user_homes()
    names = [] if is_everyones else [entry.name for entry in _entries(folder)]
    return any(map(MANAGER.fullmatch, names)) or (".git" not in names and any(map(UNPACKED.fullmatch, names)))


def _is_kept_from_others(entry: os.DirEntry[str], folder: Path) -> bool:
    """Compare it with its folder, since a strict umask keeps everything from others."""
    return bool(folder.stat().st_mode & ~entry.stat().st_mode & stat.S_IROTH)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError):
        return list(os.scandir(folder))
    return []


def system() -> list[Path]:
    certificates = [Path(os.environ[name]) for name in CERTIFICATES if os.environ.get(name, "").startswith("/")]
    # On most systems, the resolver's file is a link into /run.
    return [*SYSTEM, Path("/etc/resolv.conf"), *certificates, *_certificate_links(*certificates)]


@cache
def _certificate_links(*named: Path) -> list[Path]:
    """Return links to certificates, as into openSUSE's /var/lib. A key is left out, since not all may read it."""
    links = (link for folder in [*map(Path, CERTIFICATE_FOLDERS), *named] for link in links_in(folder))
    return [
        link
        for link in links
        if os.path.exists(link) and all(each.stat().st_mode & stat.S_IROTH for each in (link, link.parent))
    ]


def system_for_git() -> list[Path]:
    """Return only what git needs. All of /etc would need a mount, of about a millisecond, for each private file."""
    settings = ("alternatives", "gitconfig", "ld.so.cache", "localtime", "passwd")
    return [*(path for path in SYSTEM if path.name not in ("etc", "sys")), *(Path("/etc", name) for name in settings)]


@cache
def private_settings() -> tuple[Path, ...]:
    """Return what /etc keeps from other users and not from this one, such as the server's own environment file."""
    return tuple(_private(Path("/etc")))


def _private(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.stat(follow_symlinks=False).st_mode & stat.S_IROTH:
                if os.access(entry, os.R_OK):
                    yield Path(entry)
            elif entry.is_dir(follow_symlinks=False):
                yield from _private(Path(entry))
