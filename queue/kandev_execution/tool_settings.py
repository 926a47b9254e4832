"""The settings of git and of package managers that a sandbox gets from the user, without their tokens."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping

PACKAGE_SETTINGS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc"),
    *(".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc"),
    *(".cargo/config.toml", ".config/go/env", ".gemrc", ".m2/settings.xml"),
)
PACKAGE_VARIABLE = re.compile("(?i:npm_config_.+)|(YARN|PIP|UV|CARGO_REGISTRIES)_.+|GO(PROXY|PRIVATE|NO.+|SUMDB|FLAGS)")
GIT_VARIABLE = re.compile("GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)|EMAIL")
GIT_SETTINGS = r"^(user\.(name|email)|init\.defaultbranch|pull\.(rebase|ff)|protocol\.file\.allow)$"

SECRET = re.compile(
    r"(?i)token|passw|passphrase|secret|credential|username|_auth$|auth_?ident|(^|_)pat$|authorization|(^|[\W_]|api)key(file)?$|otp"
)
# These name places to write, which are not there inside.
OUTPUT = re.compile(
    r"(?i)cache|prefix|config$|(store|target|build|global|state|logs|tool|install)[-_]?(bin_)?(dir|folder)"
    r"|_dirs$|^GO(PATH|BIN|TMPDIR)$"
)
# The name in `name = value`, `name: value` or `name "value"`. npm's has an address in front.
SETTING = re.compile(r"""\s*(?:#|;)?\s*["']?(?://\S*?:(?=[A-Za-z_]))?:?([\w.@-]+)["']?\s*[=:\s]""")
BLOCK = re.compile(r"(?!.*[aA]uth)[a-z\d-]+:")
INLINE_MEMBER = re.compile(r"""([\w-]+)\s*[=:]\s*("(?:[^"\\]|\\.)*"|'[^']*')\s*,?""")
# A login, conda's token, or a part of the path that looks like a token.
IN_ADDRESS = re.compile(
    r"(?<=://)[^/\s]*@|/t/[\w-]{8,}(?=/)|/(?=[\w-]*[A-Z])(?=[\w-]*[a-z])(?=[\w-]*\d)[\w-]{16,}(?=/)"
)
CARGO_VARIABLES = re.compile(r"(?ms)^\[env\b.*?(?=^\[|\Z)")
MAVEN_SECRETS = re.compile(
    r"(?s)<(servers|localRepository|[\w.-]*(?:[pP]ass|[tT]oken|[sS]ecret|[kK]ey|[lL]ogin)[\w.-]*)>.*?</\1>"
)


def without_tokens(text: str) -> str:
    """Drop each setting that holds a secret or names a cache, and the login in each address."""
    text = CARGO_VARIABLES.sub("", IN_ADDRESS.sub("", text))
    return MAVEN_SECRETS.sub("", text) if text.lstrip("\ufeff \n").startswith("<") else "".join(_kept_lines(text))


def has_tokens(text: str) -> bool:
    names = [setting[1] for line in text.splitlines() if (setting := SETTING.match(line)) and not _is_scope(line)]
    names += [member[1] for member in INLINE_MEMBER.finditer(text)]
    return bool(IN_ADDRESS.search(text)) or "<servers>" in text or any(map(SECRET.search, names))


def _kept_lines(text: str) -> Iterator[str]:
    dropped_at = None
    for line in text.splitlines(keepends=True):
        depth = len(line) - len(line.lstrip())
        # A value may go on in deeper lines, or in a list.
        if dropped_at is not None and (depth > dropped_at or line.lstrip().startswith(("- ", "]"))):
            continue
        setting = SETTING.match(line)
        dropped_at = depth if setting and _is_left_out(setting[1]) and not _is_scope(line) else None
        if dropped_at is None:
            inline = INLINE_MEMBER.sub(lambda member: "" if SECRET.search(member[1]) else member[0], line)
            yield re.sub(r",\s*}", " }", inline)


def _is_scope(line: str) -> bool:
    """Tell a scope such as @design-tokens from a secret: it has an address, or a block of settings below it."""
    return "://" in line.partition("=")[2] or line.lstrip(" '\"").startswith("@") or bool(BLOCK.fullmatch(line.strip()))


def _is_left_out(name: str) -> bool:
    return bool(SECRET.search(name) or OUTPUT.search(name))


def tool_variables(outside: Mapping[str, str]) -> dict[str, str]:
    return {
        name: IN_ADDRESS.sub("", value)
        for name, value in outside.items()
        if GIT_VARIABLE.fullmatch(name) or (PACKAGE_VARIABLE.fullmatch(name) and not _is_left_out(name))
    }


def git_settings(outside: Mapping[str, str]) -> str:
    """Return the user's name and a few habits, for repositories other than the task's own."""
    if not shutil.which("git"):
        return ""
    command = ["git", "config", "--includes", "--null", "--get-regexp", GIT_SETTINGS]
    found = subprocess.run(command, env=outside, cwd="/", capture_output=True, text=True, errors="replace").stdout
    lines = []
    for setting in filter(None, found.split("\0")):
        name, _newline, value = setting.partition("\n")
        section, *middle, key = name.split(".")
        heading = " ".join([section, *map(json.dumps, middle)])
        lines.append(f"[{heading}]\n\t{key} = {json.dumps(value, ensure_ascii=False)}\n")
    return "".join(lines)
