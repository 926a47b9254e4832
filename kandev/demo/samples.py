"""What the demo starts with. It goes through the same functions as a person's own work, and really runs."""

import io
from pathlib import Path

from kandev.core.accounts import User
from kandev.demo.board import add_board
from kandev.demo.meeting import SUBTITLES
from kandev.demo.radarr import CATALOGUE, FOLDERS, SampleRadarr
from kandev.demo.services import SampleServices
from kandev_minutes.jobs import enqueue_minutes
from kandev_minutes.models import Writer
from kandev_notifications.targets import add_url
from kandev_recordings.intake.imports import Details, import_file
from kandev_routing.classification import classify
from kandev_routing.intake import add_request
from kandev_routing.libraries import save_library
from kandev_routing.models import Library, Rule, Server
from kandev_routing.rules import save_rule
from kandev_routing.servers import save_server


def add_samples(user: User, folder: Path, origin: str) -> None:
    services = SampleServices()
    add_board(user, folder)
    _add_meeting(user, f"{services.url}/v1")
    _add_requests(user)
    add_url(user, f"json://127.0.0.1:{services.server_port}/webhook", name="Sample: the demo's terminal", origin=origin)


def _add_meeting(user: User, model_url: str) -> None:
    Writer.objects.create(url=model_url, model="sample (a fixed text)")
    details = Details(title="Sample: a short meeting")
    enqueue_minutes(import_file(user, io.BytesIO(SUBTITLES.encode()), "sample.vtt", details))


def _add_requests(user: User) -> None:
    """Add sample requests and route one. The rest get suggestions, and the last will need Monitor."""
    server = save_server(
        Server(), name="Sample: not a real Radarr", kind="radarr", url=SampleRadarr().url, api_key="any"
    )
    common = {"media_type": "movie", "server": server, "quality_profile_id": 1, "monitor_existing": False}
    _, silent, _ = (
        save_library(Library(), name=f"Sample: {name}", root_folder_path=path, **common)
        for name, path in FOLDERS.items()
    )
    save_rule(Rule(), name="Sample: before 1929", library=silent, year_to=1928)
    requests = [
        add_request(media_type="movie", title=film["title"], year=film["year"], tmdb_id=film["tmdbId"])
        for film in CATALOGUE[:6]
    ]
    classify(requests[0].pk, silent.pk, by=user)
