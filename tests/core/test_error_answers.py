import pytest
from rest_framework import serializers
from rest_framework.renderers import JSONRenderer

from kandev.core.api import handle_exception


def test_a_message_that_quotes_half_of_a_surrogate_pair_can_be_sent():
    with pytest.raises(serializers.ValidationError) as raised:
        serializers.ChoiceField(["a"]).run_validation("\ud800")
    response = handle_exception(raised.value, {})
    assert (response.status_code, "\ufffd" in JSONRenderer().render(response.data).decode()) == (400, True)
