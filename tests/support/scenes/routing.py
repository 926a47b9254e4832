"""Requests, Radarr and Seerr."""

from functools import cached_property

from tests.support.fake_arr import seerr_notice
from tests.support.scenes.tasks import Scene, unique


class Routing(Scene):
    needs = ("tmdb_id", "genres")
    kind, media_type, term, genres = "radarr", "movie", "Matrix", ["Drama"]
    quality_profile_id, root_folder_path = 1, "/movies"

    def __init__(self, world):
        super().__init__(world)
        self.api_key = world.radarr.api_key

    @cached_property
    def tmdb_id(self):
        return self.world.new_title()

    @cached_property
    def server_id(self):
        return self.post("routing/servers", name=unique(), kind=self.kind, url=self.url, api_key=self.api_key)["id"]

    @cached_property
    def library_id(self):
        fields = {name: getattr(self, name) for name in ("server_id", "root_folder_path", "quality_profile_id")}
        return self.post("routing/libraries", name=unique(), media_type="movie", monitor_existing=False, **fields)["id"]

    @cached_property
    def rule_id(self):
        return self.post("routing/rules", name="Rule", library_id=self.library_id, genres=self.genres)["id"]

    @cached_property
    def media_request_id(self):
        return self.post("queue/tasks", media_type="movie", title="Film", tmdb_id=self.tmdb_id)["id"]

    @cached_property
    def history_id(self):
        self.world.radarr.has(self.tmdb_id, f"/movies/{self.tmdb_id}", monitored=False)
        route = f"queue/tasks/{self.media_request_id}/classify"
        return self.post(route, library_id=self.library_id)["classificationId"]


class Misfiled(Routing):
    """The title was sent to another library than the one that has it."""

    @cached_property
    def history_id(self):
        self.world.radarr.has(self.tmdb_id, f"/movies/{self.tmdb_id}")
        place = {"server_id": self.server_id, "root_folder_path": "/kids", "quality_profile_id": 1}
        other = self.post("routing/libraries", name=unique(), media_type="movie", **place)["id"]
        return self.post(f"queue/tasks/{self.media_request_id}/classify", library_id=other)["classificationId"]

    def prepare(self):
        assert self.library_id


class Cancelled(Routing):
    def prepare(self):
        self.post(f"queue/tasks/{self.media_request_id}/cancel")


class Seerr(Routing):
    def __init__(self, world):
        super().__init__(world)
        self.url, self.api_key = world.seerr.url, world.seerr.api_key

    def prepare(self):
        self.call("put", "routing/seerr", url=self.url, api_key=self.api_key)


class Webhook(Routing):
    body = property(lambda self: seerr_notice(request_id=(number := self.world.new_title()), tmdbId=str(number)))

    def prepare(self):
        self.headers = {"Authorization": self.call("get", "routing/webhook")["secret"]}
