class Files:
    """A task's files, through the API. Each call gives the answer's body, be it a refusal."""

    def __init__(self, client, task):
        self.client, self.task, self.route = client, task, f"/api/tasks/{task.pk}/files"

    def get(self, route, **query):
        return self.client.get(self.route + route, query).json()

    def list(self, path=""):
        return self.get("", path=path)

    def kinds(self, path=""):
        found = {}
        for entry in self.list(path)["entries"]:
            found.setdefault(entry["kind"], []).append(entry["name"])
        return found

    def find(self, words):
        return self.get("/search", q=words)["paths"]

    def read(self, path):
        return self.get("/content", path=path)

    def put(self, path, text, version):
        return self.client.put(f"{self.route}/content", {"path": path, "text": text, "version": version}, "json").json()

    def edit(self, path, text):
        return self.put(path, text, self.read(path)["version"])
