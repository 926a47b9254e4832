"""Works out what one program in a sandbox gets from the user's home and environment."""

import os
import re
import shlex
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kandev.core.errors import Conflict
from kandev.core.files import write_whole
from kandev_execution import processes, sentences, tool_settings, toolchains
from kandev_execution.known_agents import Filter, KnownAgent
from kandev_execution.logins import Login
from kandev_execution.mounts import OWN_COPIES, OWN_PROGRAMS, Access, Mounts
from kandev_execution.network.clients import without_proxies
from kandev_execution.shares import Share, data_folders, real, undoes_sandbox

# For a place below the home: the variable that moves it, and where it then is below the variable's value.
MOVED = {
    ".claude": ("CLAUDE_CONFIG_DIR", ""),
    ".claude.json": ("CLAUDE_CONFIG_DIR", ".claude.json"),
    ".codex": ("CODEX_HOME", ""),
    ".copilot": ("COPILOT_HOME", ""),
    ".gemini": ("GEMINI_CLI_HOME", ".gemini"),
    ".qwen": ("QWEN_HOME", ""),
    ".cargo": ("CARGO_HOME", ""),
    ".npmrc": ("NPM_CONFIG_USERCONFIG", ""),
    ".cache": ("XDG_CACHE_HOME", ""),
    ".config": ("XDG_CONFIG_HOME", ""),
    ".local/share": ("XDG_DATA_HOME", ""),
}
HOME_VARIABLES = {"HOME", "TMPDIR", "XDG_STATE_HOME", *(variable for variable, _rest in MOVED.values())}
KEY_FOLDERS = {".ssh", ".gnupg", ".aws", ".kube"}
CERTIFICATE_FILE = re.compile(r"/[^\s\"'=<>]+\.(?:pem|crt|cer)\b")


class UnreadableSettings(Conflict):
    pass


@dataclass
class Home:
    """Adds to `mounts` as it goes. A place is a path below the sandbox's home."""

    mounts: Mounts
    # The profile's variables, or those of Kandev's own program.
    given: Mapping[str, str]
    # A folder for this process alone, which it can read.
    scratch: Path
    variables: dict[str, str] = field(default_factory=dict)
    # By place: where a link leads, and a file to start from that the task may then change.
    links: dict[str, Path] = field(default_factory=dict)
    seeds: dict[str, Path] = field(default_factory=dict)
    logins: list[Login] = field(default_factory=list)
    # What the agent gets of each file of settings that is filtered.
    copies: dict[Path, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.outside = processes.inherited() | dict(self.given)
        # A profile may name a home of its own. Inside, that counts only if it can be written.
        self.variables |= {
            name: value
            for name, value in self.given.items()
            if name not in HOME_VARIABLES or self.mounts.access_to(real(Path(value))) == Access.WRITE
        }

    def add_tools(self, *, has_own_network: bool) -> None:
        found = toolchains.variables(self.mounts) | tool_settings.tool_variables(processes.inherited())
        self.variables = {name: value for name, value in found.items() if name not in HOME_VARIABLES} | self.variables
        self.links |= dict(toolchains.in_home(self.mounts))
        for place, packages in toolchains.user_packages():
            self._mount(packages)
            # A link to them would make `pip install --user` fail.
            self._seed(f"{place}/outside.pth", f"import site; site.addsitedir({str(packages)!a})\n")
        if identity := tool_settings.git_settings(self.outside):
            self._seed(".gitconfig", identity)
        for place, _path, text in self.read(tool_settings.PACKAGE_SETTINGS):
            kept = tool_settings.without_tokens(text)
            self._seed(place, without_proxies(kept) if has_own_network else kept)
            self.mounts.offer(path for path in map(Path, CERTIFICATE_FILE.findall(kept)) if _is_certificate(path))

    def add_agent(self, agent: KnownAgent, workspace: Path | None) -> None:
        own = {name: value for name, value in self.outside.items() if re.fullmatch(agent.own_variables, name)}
        self.variables = own | dict(agent.env) | self.variables
        for place, path in self.find(agent.setup):
            if self._mount(path):
                self.links[place] = path
            for link in toolchains.links_in(path):
                # A deeper link may have come with a stranger's plugin, unless it mirrors its place as dotfiles do.
                is_mirror = real(link).parts[-len(parts := link.relative_to(path.parent).parts) :] == parts
                if is_mirror or link.parent == path:
                    self._mount(link)
        for place, path in self.find(agent.filtered):
            self.copies[path] = _filtered_text(path, agent.filtered[place], workspace)
            write_whole(self._own_copy(place), self.copies[path])
        for place, path in self.find(agent.logins):
            self.logins.append(Login(place, path, self._own_copy(place), self.given))
            # It may lie in a share under a name of the profile's choosing.
            if self.mounts.shows(real(path)):
                self.mounts.hide([path])
        if agent.nests_bubblewrap:
            self._stand_in_for_bubblewrap()

    def add_shares(self, shares: Iterable[Share], hidden: Iterable[Path]) -> None:
        """Show what is shared from the user's home at the same place in the sandbox's, in place of any copy."""
        taken = [*data_folders(), *hidden]
        for path in sorted({share.path for share in shares if share.path.exists()}):
            home = next((home for home in (Path.home(), real(Path.home())) if path.is_relative_to(home)), None)
            if home and not any(path.is_relative_to(each) for each in taken):
                taken.append(path)
                self.links.setdefault(str(path.relative_to(home)), path)
        # A share is stored without links, and a dotfile is often one.
        for place, path in self.find(tool_settings.PACKAGE_SETTINGS):
            if real(path) in taken:
                self.links[place] = real(path)

    def entry_arguments(self) -> Iterator[str]:
        """List what entry.py is to do, leaving out what lies below another link."""
        for verb, places in (("link", self.links), ("seed", self.seeds)):
            for place, path in places.items():
                is_shared = verb == "seed" and place in self.links
                if not is_shared and not any(str(above) in self.links for above in Path(place).parents):
                    yield from (verb, place, str(path))

    def find(self, patterns: Iterable[str]) -> Iterator[tuple[str, Path]]:
        """Yield each place that exists outside, with its path there. What a sandbox can write is not the user's."""
        moved = [top for top, (variable, _rest) in MOVED.items() if self.outside.get(variable)]
        for pattern in patterns:
            top = next((top for top in moved if f"{pattern}/".startswith(f"{top}/")), "")
            variable, rest = MOVED.get(top, ("HOME", ""))
            folder = Path(os.path.expanduser(self.outside.get(variable) or "~"), rest)
            below = pattern.removeprefix(top).lstrip("/")
            for path in folder.glob(below) if "*" in below else [folder / below]:
                target = self.mounts.resolve(path) if path.is_absolute() and os.path.exists(path) else None
                if target and self.mounts.access_to(target) != Access.WRITE:
                    yield str(top / path.relative_to(folder)), path

    def read(self, patterns: Iterable[str]) -> Iterator[tuple[str, Path, str]]:
        for place, path in self.find(patterns):
            with suppress(OSError):
                yield place, path, path.read_text("utf-8-sig", errors="surrogateescape")

    def _mount(self, path: Path) -> bool:
        if undoes_sandbox(real(path)) or not KEY_FOLDERS.isdisjoint(real(path).parts):
            return False
        self.mounts.offer([path])
        return True

    def _seed(self, place: str, text: str) -> None:
        (folder := self.scratch / "settings").mkdir(exist_ok=True)
        self.seeds[place] = folder / place.replace("/", " ")
        write_whole(self.seeds[place], text)

    def _own_copy(self, place: str) -> Path:
        """Make room for a copy that this process may change, and that no other program of the task sees."""
        (folder := self.scratch / "copies").mkdir(mode=0o700, exist_ok=True)
        self.mounts.replace(OWN_COPIES, folder, Access.WRITE)
        self.links[place] = OWN_COPIES / Path(place).name
        return folder / Path(place).name

    def _stand_in_for_bubblewrap(self) -> None:
        package = str(Path(__file__).parents[1])
        program = f"import sys; sys.path.append({package!a}); from kandev_execution.inner_sandbox import main; main()"
        (folder := self.scratch / "programs").mkdir(exist_ok=True)
        write_whole(
            folder / "bwrap", f'#!/bin/sh\nexec {shlex.join([sys.executable, "-I", "-S", "-c", program])} "$@"\n'
        )
        (folder / "bwrap").chmod(0o700)
        self.mounts.replace(OWN_PROGRAMS, folder)
        self.variables["PATH"] = f"{OWN_PROGRAMS}{os.pathsep}{self.outside.get('PATH', os.defpath)}"


def _filtered_text(path: Path, keep: Filter, workspace: Path | None) -> str:
    """Refuse to go on without a file of settings, which may hold rules that forbid things."""
    # The agent outside may be writing it.
    for pause in (0, 0.2, 0.5):
        time.sleep(pause)
        try:
            return keep(path.read_text("utf-8-sig", errors="surrogateescape"), workspace)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            cause = error
    raise UnreadableSettings(sentences.UNREADABLE_SETTINGS % {"file": path, "cause": cause})


def _is_certificate(path: Path) -> bool:
    with suppress(OSError):
        return b"PRIVATE KEY" not in path.read_bytes()
    return False
