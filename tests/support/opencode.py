"""The real OpenCode, kept to a scratch home and a scripted model on loopback."""

import json
import os
import platform
import sys
from pathlib import Path

from kandev_tasks.profiles import PRESETS
from tests.support.machine import missing, program
from tests.support.scripted_model import scripted_model

MODULES = Path(__file__).parents[2] / ".tools" / "node_modules"


def add_opencode(project, **fields):
    """Add it as an agent of the project, with the preset's own environment, and return its id."""
    processor = "arm64" if platform.machine() in ("aarch64", "arm64") else "x64"
    binary = MODULES / f"opencode-{sys.platform}-{processor}" / "bin" / "opencode"
    if not binary.exists():
        missing("npm, then run: make tools")
    ripgrep = program("rg", "ripgrep")
    url = project.server.cleanup.enter_context(scripted_model())
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "none"}}
    config = {
        "model": "mock/m",
        "enabled_providers": ["mock"],
        "share": "disabled",
        "provider": {"mock": provider | {"models": {"m": {}, "other": {}}}},
    }
    home = project.server.folder / "opencode"
    home.mkdir(exist_ok=True)
    env = {
        "HOME": str(home),
        "PATH": f"{Path(ripgrep).parent}{os.pathsep}{os.defpath}",
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "npm_config_offline": "true",
        "npm_config_registry": url,
        "NO_PROXY": "127.0.0.1",
        **{f"XDG_{kind}_HOME": str(home / kind) for kind in ("CACHE", "CONFIG", "DATA", "STATE")},
        **{
            f"OPENCODE_DISABLE_{part}": "1"
            for part in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        },
    }
    return project.add_agent("OpenCode", command=[str(binary), "acp"], env=PRESETS["opencode"].env | env, **fields)
