"""A plugin that keeps one test's state from the next in its worker."""

import pytest
from django.utils import timezone, translation


@pytest.fixture(autouse=True)
def default_locale():
    """Django's test client leaves its last request's language active."""
    yield
    translation.deactivate()
    timezone.deactivate()
