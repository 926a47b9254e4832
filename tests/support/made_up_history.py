"""Titles and an operator's habit of filing them, both made up from a seed."""

from random import Random

from kandev_routing.models import Classification, Library, MediaRequest

LIBRARIES = ("Movies", "Kids", "Anime", "Documentaries", "World", "Classics", "4K")
GENRES = {"Drama": 30, "Comedy": 20, "Action": 15, "Thriller": 12, "Animation": 14, "Horror": 7, "Documentary": 6}
SECOND_GENRES = ("Romance", "Adventure", "Crime", "Fantasy", "Mystery", "History", "Music", "Drama", "Comedy")
LANGUAGES = {"English": 72, "Japanese": 5, "French": 7, "Spanish": 6, "Korean": 5, "German": 3, "Hindi": 2}


def made_up_request(random):
    def weighted(weights):
        return random.choices(list(weights), list(weights.values()))[0]

    genres = list(dict.fromkeys([weighted(GENRES), *random.sample(SECOND_GENRES, random.randrange(3))]))
    animated = "Animation" in genres
    if random.random() < (0.6 if animated else 0.06):
        genres.append("Family")
    gentle = animated or "Family" in genres
    details = {
        "genres": genres,
        "language": "Japanese" if animated and random.random() < 0.4 else weighted(LANGUAGES),
        "certification": weighted(
            {"G": 3, "PG": 5, "PG-13": 2, "": 1} if gentle else {"PG": 1, "PG-13": 4, "R": 5, "": 2}
        ),
        "year": max(1920, 2026 - int(random.expovariate(1 / 20))),
        "studio": f"Studio {int(random.paretovariate(0.5))}",
        "runtime": int(random.gauss(108, 20)),
    }
    requester, is_4k = f"viewer{random.randrange(8)}", random.random() < 0.08
    return MediaRequest(media_type="movie", title="Film", details=details, requester=requester, is_4k=is_4k)


def habit(request):
    """The first line that fits decides, so the kinds overlap and most of them have exceptions."""
    details = request.details
    fitting = {
        "4K": request.is_4k,
        "Anime": "Animation" in details["genres"] and details["language"] == "Japanese",
        "Documentaries": "Documentary" in details["genres"],
        "Kids": "Family" in details["genres"] and details["certification"] in ("G", "PG"),
        "Classics": details["year"] < 1975,
        "World": details["language"] != "English",
        "Movies": True,
    }
    return next(name for name, fits in fitting.items() if fits)


def file_history(count, seed, noise=0.05):
    """Replace the history with this many choices, of which a share went to a wrong library."""
    random = Random(seed)
    Classification.objects.all().delete()
    libraries = {name: Library.objects.get_or_create(name=name, media_type="movie")[0] for name in LIBRARIES}
    requests = [made_up_request(random) for _ in range(count)]
    history = []
    for request in requests:
        request.status, name = "completed", habit(request)
        if random.random() < noise:
            name = random.choice([other for other in LIBRARIES if other != name])
        history.append(
            Classification(request=request, library=libraries[name], library_name=name, routing="no_mapping")
        )
    MediaRequest.objects.bulk_create(requests)
    Classification.objects.bulk_create(history)


def score(adviser, count, seed):
    """For new requests: the share that get a suggestion, and the share of those that follow the habit."""
    random = Random(f"new {seed}")
    requests = [made_up_request(random) for _ in range(count)]
    right = [found.rule.library.name == habit(each) for each in requests if (found := adviser.suggest(each))]
    return len(right) / count, sum(right) / max(len(right), 1)
