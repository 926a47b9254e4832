"""The forms of the queue and of history."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev_routing.forms.base import Draft
from kandev_routing.models import MAX_SEASON, MediaRequest, MediaType


class SearchForm(forms.Form):
    media_type = forms.ChoiceField(choices=MediaType.choices, widget=forms.Select({"aria-label": _("Media type")}))
    term = forms.CharField(
        max_length=200,
        widget=forms.SearchInput(
            {"class": "grow", "aria-label": _("Find a title to add"), "placeholder": _("Find a title to add")}
        ),
    )


class SeasonsField(forms.TypedMultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        return value.isascii() and value.isdigit() and len(value) <= len(str(MAX_SEASON))


class HitForm(Draft):
    """A search result, as its Add button sends it."""

    seasons = SeasonsField(coerce=int, required=False)

    class Meta:
        model = MediaRequest
        fields = ("media_type", "title", "year", "tmdb_id", "tvdb_id", "imdb_id", "seasons")


class IdsForm(Draft):
    class Meta:
        model = MediaRequest
        fields = ("tmdb_id", "tvdb_id", "imdb_id")

    def __init__(self, data: Any, request: MediaRequest) -> None:
        super().__init__(data, request)
        if request.media_type == MediaType.MOVIE:
            del self.fields["tvdb_id"]
