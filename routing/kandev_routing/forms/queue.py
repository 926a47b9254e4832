"""The forms of the queue and of history."""

import re
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev_routing.forms.base import Draft
from kandev_routing.models import MAX_SEASON, MAX_SEASONS, MediaRequest, MediaType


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


class TypedSeasons(forms.CharField):
    """A list of seasons, typed as numbers and ranges: 1, 3-5"""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(map(str, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[int]:
        seasons: set[int] = set()
        typed = re.sub(r"\s*[-\N{EN DASH}]\s*", "-", super().clean(value))
        for part in re.findall(r"[^\s,;\uff0c\u3001]+", typed):
            ends = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part)
            span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
            if not span or len(seasons := seasons.union(span)) > MAX_SEASONS:
                raise forms.ValidationError(_("Give the seasons' numbers, such as: 1, 3-5"))
        return sorted(seasons)


class IdsForm(Draft):
    seasons = TypedSeasons(label=_("Seasons"), required=False, max_length=3000)

    class Meta:
        model = MediaRequest
        fields = ("tmdb_id", "tvdb_id", "imdb_id", "seasons")

    def __init__(self, data: Any, request: MediaRequest) -> None:
        super().__init__(data, request)
        if request.media_type == MediaType.MOVIE:
            del self.fields["tvdb_id"], self.fields["seasons"]

    @property
    def ids(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if name != "seasons"}
