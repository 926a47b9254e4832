"""Finds what an agent's settings name, and what works outside, that a sandbox does not have."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from kandev_execution import tool_settings, toolchains
from kandev_execution.home import HOME_VARIABLES, Home
from kandev_execution.known_agents import KnownAgent
from kandev_execution.shares import MAX_SHARES, real, undoes_sandbox

# A path that begins a word or a quoted text. A rule about one, such as Read(~/.ssh) or "~/.ssh": "deny", needs none.
ROOT = r"(?:~|\$HOME|\$\{HOME\})?/"
QUOTED_PATH = re.compile(rf"""["']({ROOT}[^"'\n]+)["'](?!\s*:)""")
BARE_PATH = re.compile(rf"""(?:^|(?<=[\s"'=@])|(?<=file:))({ROOT}[^\s"'`,;:)}}\]\\]++)(?!["']\s*:)""", re.MULTILINE)
IMPORT = re.compile(rf"(?<!\S)@{ROOT}\S+")
PACKAGE_FILES = ("package.json", "pyproject.toml")


@dataclass(frozen=True)
class Missing:
    # "path", "variable", or "tokens" for a file of settings that went in without them.
    kind: str
    name: str
    # The file that names it, if one does.
    named_in: str = ""


def find_missing(home: Home, agent: KnownAgent, words: Sequence[str]) -> list[Missing]:
    """List what to share. `words` are the agent's command, and anything else that may name a path."""
    texts = {"": "\n".join(f'"{word}"' for word in [*words, *home.variables.values()] if os.pathsep not in word)}
    texts |= {str(path): text for path, text in home.copies.items()}
    for place, path, text in home.read(agent.setup):
        if ".cache" not in place:
            texts[str(path)] = "\n".join(IMPORT.findall(text)) if path.suffix == ".md" else text
    texts |= {str(link): f'"{link}"' for _place, path in home.find(agent.setup) for link in toolchains.links_in(path)}
    found: dict[str, Missing] = {}
    for source, text in texts.items():
        for path in _hidden_paths(home, text):
            found.setdefault(str(path), Missing("path", str(path), source))
        for name in _absent_variables(home, re.findall(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b", text) if source else []):
            found.setdefault(name, Missing("variable", name, source))
    for name in _absent_variables(
        home, [name for name in home.outside if re.fullmatch(agent.optional_variables, name)]
    ):
        found.setdefault(name, Missing("variable", name))
    for place, path, text in home.read(tool_settings.PACKAGE_SETTINGS):
        if place not in home.links and tool_settings.has_tokens(text):
            found[str(real(path))] = Missing("tokens", str(real(path)))
    return list(found.values())[:MAX_SHARES]


def _hidden_paths(home: Home, text: str) -> Iterator[Path]:
    for named in [*QUOTED_PATH.findall(text), *BARE_PATH.findall(text)]:
        path = Path(re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: home.outside.get("HOME", "~"), named))
        is_hidden = (target := home.mounts.resolve(path)) and not home.mounts.shows(target)
        # The sandbox has temporary folders of its own.
        if is_hidden and not undoes_sandbox(real(path)) and path.name != "tmp":
            yield _with_its_package(real(path))


def _with_its_package(path: Path) -> Path:
    """Widen a script's path to its package's folder, without which it cannot run."""
    for folder in path.parents[:3] if path.suffix in (".js", ".mjs", ".cjs", ".ts", ".py") else []:
        if any((folder / name).exists() for name in PACKAGE_FILES) and not undoes_sandbox(folder):
            return folder
    return path


def _absent_variables(home: Home, names: list[str]) -> list[str]:
    return [name for name in names if name in home.outside and name not in {*home.variables, *HOME_VARIABLES}]
