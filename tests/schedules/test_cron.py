"""Ranges of weekdays, and the zone in which a run is shown."""

from datetime import UTC, datetime

import pytest

from kandev.core.errors import Invalid
from kandev_schedules.cron import clean_cron, next_runs
from kandev_schedules.schedules import save_schedule
from tests.support.forms import browser_of


@pytest.mark.parametrize(
    ("weekdays", "days"),
    [
        ("SAT-SUN", "Sat Sun"),
        ("6-0", "Sat Sun"),
        ("6-7", "Sat Sun"),
        ("fri-mon,WED", "Mon Wed Fri Sat Sun"),
        ("FRI-TUE/2", "Tue Fri Sun"),
        ("7-2", "Mon Tue Sun"),
        ("MON-SUN", "Mon Tue Wed Thu Fri Sat Sun"),
    ],
)
def test_a_range_may_run_past_the_end_of_the_week(weekdays, days):
    monday = datetime(2031, 1, 6, tzinfo=UTC)
    runs = next_runs(clean_cron(f"0 9 * * {weekdays}"), "UTC", monday, 7)
    assert [f"{run:%a}" for run in runs if (run - monday).days < 7] == days.split()


@pytest.mark.parametrize("weekdays", ["SAT-XYZ", "SAT-SUN/0", "8-1"])
def test_a_bad_range_is_still_refused(weekdays):
    with pytest.raises(Invalid, match="the weekday"):
        clean_cron(f"0 9 * * {weekdays}")


def test_a_next_run_is_shown_in_the_schedules_own_zone(local, admin):
    save_schedule(admin, local.workspace.pk, name="N", title="T", cron="0 9 * * SAT-SUN", timezone="Asia/Tokyo")
    assert "09:00 (Asia/Tokyo)" in browser_of(admin).get(f"/workspaces/{local.workspace.pk}/schedules").text
