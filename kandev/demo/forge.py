"""Plays a Gitea for the demo, on loopback. Its repository is a real bare one, and its one check looks for TODO."""

import subprocess
from pathlib import Path
from typing import Any

from django.utils import timezone
from django.utils.html import format_html, format_html_join

from kandev.demo.loopback import PlayedService
from kandev.demo.shop import REVIEW

OWNER, REVIEWER = "sample", "sample-reviewer"
PAGE = """<!doctype html><meta name="viewport" content="width=device-width"><title>Sample forge</title>
<p>This is no real forge, but the demo's script. Its reviewer makes one comment on each pull request.</p>
<h1>{title} ({state})</h1><p>The check: {check}</p>{comments}<form method="post"><button>Merge</button></form>"""
COMMENT = '<h2>{}</h2><pre style="white-space: pre-wrap">{}</pre>'


class SampleForge(PlayedService):
    def __init__(self, repository: Path) -> None:
        super().__init__()
        self.repository, self.address = repository, f"{self.url}/{OWNER}/shop"
        self.pulls: dict[str, dict[str, Any]] = {}

    def answer(self, method: str, path: str, query: dict[str, str], body: Any) -> tuple[int, Any]:
        if query.get("page", "1") != "1":
            return 200, {"statuses": []} if path.endswith("/status") else []
        match method, path.removeprefix(f"/api/v1/repos/{OWNER}/shop").split("/")[1:]:
            case "GET", []:
                return 200, {"default_branch": "main"}
            case "GET", ["pulls"]:
                return 200, [self._read(key) for key, pull in self.pulls.items() if pull["state"] == query["state"]]
            case "POST", ["pulls"] if body["head"] != body["base"]:
                return 201, self._open(body)
            case "GET", ["pulls", number] if number in self.pulls:
                return 200, self._read(number)
            case "GET", ["pulls", _, "reviews"]:
                return 200, []
            case "GET", ["commits", commit, "status"] if commit.isalnum():
                return 200, {"statuses": [self._check(commit)]}
            case _, ["issues", number, "comments"] if number in self.pulls:
                if body:
                    self._comment(number, OWNER, body["body"])
                return 200, self.pulls[number]["comments"]
            case _, [_, "shop", "pulls", number] if number in self.pulls:
                return 200, self._page(number, merges=method == "POST")
        return 404, {}

    def _git(self, *words: str) -> str:
        return subprocess.run(["git", *words], cwd=self.repository, capture_output=True, text=True).stdout.strip()

    def _open(self, sent: dict[str, str]) -> dict[str, Any]:
        number = str(len(self.pulls) + 1)
        self.pulls[number] = {
            **sent,
            **{side: {"ref": sent[side], "repo": {"id": 1}} for side in ("head", "base")},
            "number": number,
            "html_url": f"{self.address}/pulls/{number}",
            "user": {"login": OWNER},
            "state": "open",
            "merged_at": None,
            "merge_commit_sha": None,
            "comments": [],
        }
        self._comment(number, REVIEWER, REVIEW)
        return self._read(number)

    def _read(self, number: str) -> dict[str, Any]:
        pull = self.pulls[number]
        pull["head"]["sha"] = pull["merge_commit_sha"] or self._git("rev-parse", f"refs/heads/{pull['head']['ref']}")
        return pull

    def _comment(self, number: str, by: str, text: str) -> None:
        comments, now = self.pulls[number]["comments"], timezone.now().isoformat()
        comments.append({"id": len(comments), "user": {"login": by}, "body": text, "html_url": "", "created_at": now})

    def _check(self, commit: str) -> dict[str, str]:
        found = self._git("grep", "-n", "TODO", commit).replace(f"{commit}:", "")
        result = {"status": "failure" if found else "success", "description": found}
        return {"id": commit, "context": "Sample: no TODO is left", "target_url": "", **result}

    def _page(self, number: str, *, merges: bool) -> str:
        pull = self._read(number)
        head = pull["head"]["sha"]
        # Git refuses all but a fast-forward.
        if merges:
            self._git("push", ".", f"{head}:refs/heads/main")
        if self._git("rev-parse", "main") == head:
            pull |= {"state": "closed", "merged_at": timezone.now().isoformat(), "merge_commit_sha": head}
        said = format_html_join("", COMMENT, ((each["user"]["login"], each["body"]) for each in pull["comments"]))
        state, check = "merged" if pull["merged_at"] else "open", self._check(head)["status"]
        return format_html(PAGE, title=pull["title"], state=state, check=check, comments=said)
