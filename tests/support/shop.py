"""A folder with an API and its client, each a repository of its own."""

from pathlib import Path

from tests.support.repositories import Checkout

API, CLIENT = 'ROUTE = "/price"\n', 'fetch("/price")\n'
RENAME = "sed -i s/price/cost/ api/app.py web/client.js"


class Shop(Checkout):
    def __init__(self, folder):
        super().__init__(folder)
        Path(folder).mkdir(exist_ok=True)
        self.api = Checkout.create(self.folder / "api", {"app.py": API, ".gitignore": ".env\n"})
        self.web = Checkout.create(self.folder / "web", {"client.js": CLIENT, ".gitignore": "dist/\n"})
        self.write({"AGENTS.md": "Change the API and its client together.\n", ".env": "KEY=secret\n"})

    def add(self, path):
        (self.folder / path).parent.mkdir(exist_ok=True)
        return Checkout.create(self.folder / path, {"notes.txt": "notes\n"})

    def everything(self):
        """For showing that neither checkout has changed. A task's own branch and checkpoints may have."""
        found = []
        for each in (self.api, self.web):
            files, _refs, index, status = each.snapshot()
            leftovers = [*each.folder.glob(".git/**/*.lock"), *each.folder.glob(".git/kandev-*")]
            found.append((files, each.git("rev-parse", "main"), index, status, leftovers))
        return found

    def renamed(self):
        """Whether each base has the new route, which its checkout must agree with."""
        found = []
        for each, name in ((self.api, "app.py"), (self.web, "client.js")):
            found.append("cost" in each.git("show", f"main:{name}"))
            assert each.git("status", "--short") == ""
        return found
