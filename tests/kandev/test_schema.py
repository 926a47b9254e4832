"""Every route of the API gets a request that must succeed, then that request with odd values, then Schemathesis's.

FUZZ_EXAMPLES is how many valid requests are generated for each route, and as many invalid. With it set, each field gets
every odd value and not just one. FUZZ_ROUTES is a pattern that chooses routes. There is no runner, so no prompt is run.
"""

import contextlib
import os
import re
from unittest import SkipTest

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import call_command
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable

from tests.support.fuzzing import Route, World

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 1))
IS_LONG = "FUZZ_EXAMPLES" in os.environ
# The quick run is on PostgreSQL alone, which refuses more than SQLite does.
on_its_databases = pytest.mark.django_db(transaction=True) if IS_LONG else pytest.mark.postgresql


@pytest.fixture
def world(admin, member, tmp_path, settings):
    settings.WORKTREES = tmp_path / "worktrees"
    with World(admin, tmp_path) as world:
        yield world


def generate(operation, send):
    from schemathesis import GenerationMode

    few = settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    for mode in GenerationMode:
        # A route that takes no input cannot be given a wrong one.
        with contextlib.suppress(Unsatisfiable, SkipTest):
            few(given(operation.as_strategy(generation_mode=mode))(lambda case: send(case)))()


def fuzz(route, operation):
    """The status of each request, with what was odd about it."""
    answers = []

    def note(status, request):
        answers.append((status, f"{route.label} {request!a}"[:300]))
        if IS_LONG:
            route.renew_after(status)

    def send(case):
        route.aim(case)
        note(case.call(headers=route.headers).status_code, (case.path_parameters, case.query, case.body))

    for place, name, value in route.spoilers(every=IS_LONG):
        parts = route.sound()
        parts[place][name] = value
        note(route.send(parts).status_code, {name: value})
    generate(operation, send)
    return answers


@on_its_databases
@pytest.mark.filterwarnings("ignore:StreamingHttpResponse must consume", "ignore:'imghdr' is deprecated")
def test_every_route_can_succeed_and_no_request_is_a_server_error(world):
    # Here, since it would add a second to every worker's start.
    import schemathesis

    schema = schemathesis.openapi.from_wsgi("/api/schema", WSGIHandler(), headers=world.headers)
    operations = [each.ok() for each in schema.get_all_operations()]
    assert len(operations) == schema.statistic.operations.total
    operations = [each for each in operations if re.search(os.environ.get("FUZZ_ROUTES", ""), each.label)]

    refused, answers = {}, []
    for operation in operations:
        route = Route(world, schema.raw_schema, operation.method, operation.path)
        response = route.send(route.sound())
        if response.status_code >= 300:
            refused[route.label] = response.content[:300]
        route.has_written = route.method != "GET"
        answers += fuzz(route, operation)

    succeeded = sum(status < 300 for status, _request in answers)
    print(f"{len(operations)} routes, {len(answers)} odd or generated requests, of which {succeeded} succeeded")
    assert [request for status, request in answers if status >= 500] == []
    assert refused == {}, "Give each a scene in tests/support/scenes/."


def test_the_schema_is_valid_and_generates_with_no_warning(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", file=tmp_path / "schema.yml")
