"""What makes the programs in a sandbox use its proxy, and no other."""

import re
from collections.abc import Mapping

OWN_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0", ".localhost")
# Such as HTTPS_PROXY, PIP_PROXY and npm_config_noproxy. GOPROXY is a registry.
PROXY_VARIABLE = re.compile(r"(?i)(https?|all|no|ftp)_proxy|(npm_config|yarn|pip|cargo)_(https?_|no_?)?proxy")
# In the settings of npm, Yarn, pip, Cargo, RubyGems, conda and Maven.
PROXY_SETTING = re.compile(
    r"(?im)^[ \t]*:?(https?[-_]?|no[-_]?)?proxy[\s=:].*\n?|^proxy_servers:.*(\n[ \t].*)*|<proxies>(?s:.*?)</proxies>"
)


def with_proxy(variables: Mapping[str, str], port: int) -> dict[str, str]:
    """Return a program's variables, with the sandbox's proxy in place of any that they name."""
    kept = {name: value for name, value in variables.items() if not PROXY_VARIABLE.fullmatch(name)}
    # Yarn reads only its own, since version 2.
    kept |= dict.fromkeys(
        ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
        f"http://127.0.0.1:{port}",
    )
    kept |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(OWN_HOSTS)) | {"NODE_USE_ENV_PROXY": "1"}
    # Not in JAVA_TOOL_OPTIONS, which every JVM announces on stderr. Maven reads them only if told to, since 3.9.
    java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={port}" for kind in ("http", "https"))
    maven = (
        f"{java} -Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true"
    )
    for name, options in {"GRADLE_OPTS": java, "MAVEN_OPTS": maven}.items():
        kept[name] = f"{kept.get(name, '')} {options}".strip()
    return kept


def without_proxies(settings: str) -> str:
    """Drop the proxies from a package manager's settings. They would outrank the variables, and are out of reach."""
    return PROXY_SETTING.sub("", settings)
