"""The user's tools run in a sandbox as they do outside."""

import os
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kandev_execution import bubblewrap, toolchains
from kandev_execution.executors import DIRECT
from kandev_execution.shares import Share
from kandev_execution.tool_settings import has_tokens, without_tokens
from tests.support.sandboxes import run_with, sh

MANAGER = """#!/bin/sh
root=${FRUITENV_ROOT:-$HOME/.fruitenv}
cat "$root/versions/${FRUITENV_VERSION:-$(cat "$root/version")}"
"""


@pytest.fixture
def add_to_path(home, monkeypatch):
    def add_to_path(*programs):
        for program in programs:
            (home.folder / program).chmod(0o755)
            monkeypatch.setenv("PATH", f"{(home.folder / program).parent}{os.pathsep}{os.environ['PATH']}")

    return add_to_path


def test_tools_find_what_lies_beside_them_and_in_the_home(home, sandbox, add_to_path, monkeypatch):
    packages = f".local/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    home.write(
        {
            ".fruitenv/shims/fruit": MANAGER,
            ".fruitenv/version": "2",
            ".fruitenv/versions/1": "old",
            ".fruitenv/versions/2": "new",
            "brew/Cellar/jam/1/bin/jam": f"#!/bin/sh\ncat {home.folder}/brew/opt/sugar/lib",
            "brew/Cellar/sugar/1/lib": "sugar",
            "sdk/bin/sdk": '#!/bin/sh\ncat "$SDK_HOME/boot/jar"',
            "sdk/boot/jar": "boot",
            "sdk/LICENSE": "",
            ".local/bin/peel": f"#!{os.path.realpath(sys.executable)}\nimport peeler",
            f"{packages}/peeler.py": "print('peeled')",
        }
    )
    for link, target in {"brew/bin/jam": "../Cellar/jam/1/bin/jam", "brew/opt/sugar": "../Cellar/sugar/1"}.items():
        (home.folder / link).parent.mkdir()
        (home.folder / link).symlink_to(target)
    add_to_path(".fruitenv/shims/fruit", "brew/bin/jam", "sdk/bin/sdk", ".local/bin/peel")
    monkeypatch.setenv("SDK_HOME", f"{home.folder}/sdk")
    script = "echo $(fruit) $(jam) $(sdk) $(peel)"
    assert sh(sandbox, script) == run_with(DIRECT, sandbox.folder, ["sh", "-c", script]) == "new sugar boot peeled"
    monkeypatch.setenv("FRUITENV_VERSION", "1")
    assert sh(sandbox, f"fruit; touch ~/.fruitenv/cache ~/{packages}/own.py") == "old"


def test_what_a_user_keeps_beside_a_tool_stays_outside(home, sandbox, add_to_path, monkeypatch):
    private = ["sdk/credentials.toml", "sdk/.env", "sdk/var/db", "sdk/etc/npmrc", "sdk/mine", "own/zshrc"]
    home.write({"own/LICENSE": "", "own/.git/config": "private"})
    home.write(
        dict.fromkeys(private, "private") | dict.fromkeys(["sdk/bin/a", "sdk/LICENSE", "own/bin/b", "own/lib/c"], "")
    )
    (home.folder / "sdk/mine").chmod(0o600)
    add_to_path("sdk/bin/a", "own/bin/b")
    monkeypatch.setenv("PRIVATE_DIR", f"{home.folder}/data")
    assert sh(sandbox, f"test -e {home.folder}/own/lib/c; grep -Rls private {home.folder} || echo $PRIVATE_DIR") == ""


def test_a_new_repository_has_the_users_name_and_nothing_else_of_theirs(home, sandbox):
    home.write(
        {
            "dotfiles/gitconfig": "[include]\npath = ~/me\n[commit]\ngpgsign = true\n[http]\nextraHeader = private",
            ".config/git/config": "[init]\ndefaultBranch = trunk",
            "me": '[user]\nname = "Zoë \\"Z\\" Z"\nemail = z@example.test',
        }
    )
    (home.folder / ".gitconfig").symlink_to("dotfiles/gitconfig")
    script = "git init -q x; git -C x commit -q --allow-empty -m One; git -C x log --format='%an %ae%d'"
    assert sh(sandbox, script) == 'Zoë "Z" Z z@example.test (HEAD -> trunk)'
    assert "private" not in sh(sandbox, "git config --global own.setting kept; git config --list")
    assert sh(sandbox, "git config own.setting") == "kept"


def test_certificates_that_are_links_are_followed_and_keys_are_not(home, sandbox, monkeypatch):
    home.write({"var/pem/authority.pem": "trusted", "var/key.pem": "private", "ssl/openssl.cnf": ""})
    (home.folder / "var/key.pem").chmod(0o600)
    (home.folder / "ssl/certs").symlink_to("../var/pem")
    (home.folder / "ssl/key.pem").symlink_to("../var/key.pem")
    monkeypatch.setattr(toolchains, "CERTIFICATE_FOLDERS", [home.folder / "ssl"])
    monkeypatch.setenv("PIP_CERT", f"{home.folder}/ssl/openssl.cnf")
    assert sh(sandbox, f"cd {home.folder}; cat ssl/certs/* ssl/key.pem 2>/dev/null || true") == "trusted"


def test_a_private_scope_comes_along_and_its_token_only_when_shared(home, sandbox, monkeypatch):
    npmrc = "@acme:registry=https://npm.example.test/\n//npm.example.test/:_authToken=secret\ncache=/elsewhere\n"
    home.write({"dotfiles/npmrc": npmrc})
    (home.folder / ".npmrc").symlink_to("dotfiles/npmrc")
    monkeypatch.setenv("UV_INDEX_URL", "https://me:secret@python.example.test/simple")
    monkeypatch.setenv("UV_PUBLISH_TOKEN", "secret")
    script = "cat ~/.npmrc; env | grep -E '^UV_(INDEX|PUBLISH)'"
    without = "@acme:registry=https://npm.example.test/\nUV_INDEX_URL=https://python.example.test/simple"
    assert sh(sandbox, script) == without
    assert sh(sandbox.sharing(Share(home.folder / "dotfiles/npmrc")), "cat ~/.npmrc") == npmrc.strip()
    assert sh(sandbox, script) == without


FORMS = [
    "//host.test/:_authToken={}",
    "//host.test:4873/path/:_password = {}",
    "; _auth={}",
    "_auth = {}",
    '"//host.test/:_authToken" "{}"',
    'npmScopes:\n  acme:\n    npmAuthToken: "{}"',
    "npmAuthIdent: >\n  me:{}",
    '[install.scopes]\nacme = {{ url = "https://host.test", token = "{}" }}',
    "extra-index-url =\n    https://me:{}@host.test/simple",
    "index-url = https://{}@host.test/simple",
    '[registries.acme]\ntoken = "Bearer {}"',
    "channels:\n  - https://host.test/t/{}/acme",
    "registry=https://host.test/aB3{}x/me/",
    ":github_api_key: {}",
    "GOPROXY=https://me:{}@host.test,direct",
    "<settings><servers>\n<server><password>{}</password></server></servers></settings>",
]


@given(st.sampled_from(FORMS), st.text("abcXYZ019_-", min_size=12), st.sampled_from(["\n", "\r\n"]))
def test_no_token_is_left_in_a_package_managers_settings(form, token, newline):
    text = f"{form.format(token)}\nregistry=https://kept.test/\n".replace("\n", newline)
    kept = without_tokens(text)
    assert (token in kept, "registry=https://kept.test/" in kept) == (False, True)
    assert (has_tokens(text), has_tokens(kept)) == (True, False)


def test_a_scope_may_be_named_like_a_secret():
    for text in (
        "@design-tokens:registry=https://a.test/\n",
        'npmScopes:\n  design-tokens:\n    npmRegistryServer: "a"\n',
    ):
        assert (without_tokens(text), has_tokens(text)) == (text, False)


def test_settings_still_parse_without_their_tokens():
    text = '[registry]\ncredential-provider = [\n  "a",\n]\n[s]\n'
    text += 'a = { url = "u", token = "t" }\nb = { token = "t", url = "u" }'
    assert tomllib.loads(without_tokens(text)) == {"registry": {}, "s": {"a": {"url": "u"}, "b": {"url": "u"}}}


def test_where_apparmor_forbids_the_sandbox_the_cure_is_given(home, add_to_path, monkeypatch):
    home.write({"bin/bwrap": "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1", "switch": "1\n"})
    add_to_path("bin/bwrap")
    monkeypatch.setattr(bubblewrap, "APPARMOR_SWITCH", home.folder / "switch")
    assert "extra-profiles/bwrap-userns-restrict /etc/apparmor.d/" in bubblewrap.sandbox_problem()
