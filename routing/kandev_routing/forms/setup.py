"""The forms that admins use."""

import contextlib
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import clean_with
from kandev.core.secret_inputs import SecretInput
from kandev.core.stale_edits import EditForm
from kandev_routing.arr.client import Arr, ArrUnreachable, Option
from kandev_routing.forms.base import Draft
from kandev_routing.models import KIND_FOR, MONITORS_FOR, Library, MediaType, Rule, SeerrConnection, Server, ServerKind
from kandev_routing.rules import WORD_CONDITIONS
from kandev_routing.servers import clean_url

RELOADS_FORM = {
    "hx-get": "",
    "hx-include": "#id_name, #id_server",
    "hx-select": "#library",
    "hx-target": "#library",
    "hx-swap": "outerHTML",
    "hx-sync": "#library:replace",
}


class AddressForm(EditForm, Draft):
    """An address and a key, which is never shown again."""

    def __init__(self, data: Any, row: Server | SeerrConnection) -> None:
        super().__init__(data, row)
        if row.pk:
            self.fields["api_key"].required = False
            self.fields["api_key"].help_text = _("Leave it empty to keep the saved key.")

    def clean_url(self) -> str:
        return clean_with(clean_url, self.cleaned_data["url"])

    def clean_api_key(self) -> str:
        return str(self.cleaned_data["api_key"] or self.instance.api_key)


class SeerrForm(AddressForm):
    class Meta:
        model = SeerrConnection
        fields = ("url", "api_key")
        widgets: ClassVar = {
            "url": forms.URLInput({"placeholder": "http://localhost:5055"}),
            "api_key": SecretInput({"autocomplete": "new-password"}),
        }
        help_texts: ClassVar = {"api_key": _("Under Settings > General in Seerr.")}


class ServerForm(AddressForm):
    class Meta:
        model = Server
        fields = ("name", "kind", "url", "api_key", "is_active")
        widgets: ClassVar = {
            "url": forms.URLInput({"placeholder": "http://localhost:7878"}),
            "api_key": SecretInput({"autocomplete": "new-password"}),
        }
        help_texts: ClassVar = {
            "url": _("As Kandev's machine reaches it, with the URL base if the server has one."),
            "api_key": _("Under Settings > General in Radarr or Sonarr."),
        }

    def __init__(self, data: Any, server: Server) -> None:
        super().__init__(data, server)
        self.fields["kind"].widget.choices = ServerKind.choices
        if server.pk:
            self.fields["kind"].disabled = True


class ServerChoice(EditForm, forms.Form):
    """A library form's server alone, since the other fields depend on it."""

    server = forms.ModelChoiceField(Server.objects.all(), required=False)


class LibraryForm(EditForm, Draft):
    """A library's form. Its fields depend on the chosen server's media type, folders, profiles and tags."""

    root_folder_path = forms.ChoiceField(label=_("Root folder"))
    quality_profile_id = forms.TypedChoiceField(label=_("Quality profile"), coerce=int)
    language_profile_id = forms.TypedChoiceField(label=_("Language profile"), coerce=int)
    tags = forms.TypedMultipleChoiceField(
        label=_("Tags"), coerce=int, required=False, widget=forms.CheckboxSelectMultiple
    )
    monitor = forms.ChoiceField(label=_("Monitor"))

    class Meta:
        model = Library
        fields = (
            *("name", "server", "media_type", "root_folder_path", "quality_profile_id", "language_profile_id", "tags"),
            *("monitor", "minimum_availability", "series_type", "season_folder", "search_on_add"),
            *("monitor_existing", "is_active"),
        )
        help_texts: ClassVar = {
            "monitor_existing": _("If the server has the title, turn on what was requested, such as a later season.")
        }
        widgets: ClassVar = {"server": forms.Select(RELOADS_FORM)}

    def __init__(self, data: Any, library: Library, chosen: Mapping[str, Any]) -> None:
        super().__init__(data, library)
        self.problem = ""
        self.chosen_server = self._server_in(chosen)
        used = {"name", "server", "is_active"}
        if self.chosen_server:
            used |= self._offer_options(self.chosen_server)
            # A form that was drawn while the server was down had no lists, and changes none.
            if data is None or "root_folder_path" in data or not library.pk or self.chosen_server != library.server:
                used |= self._offer_lists(self.chosen_server)
        elif not library.pk:
            used.add("media_type")
            self._offer("media_type", [("", _("Choose…")), *MediaType.choices])
        self.fields = {name: field for name, field in self.fields.items() if name in used}
        # After a reload the form shows what was typed, but the stale-edit check must compare with the saved values.
        self._shown = super().shown
        if data is None:
            self["server"].initial, self["name"].initial = self.chosen_server, chosen.get("name", library.name)

    @property
    def shown(self) -> str:
        return self._shown

    def clean(self) -> dict[str, Any]:
        if self.chosen_server:
            self.cleaned_data["media_type"] = self.chosen_server.media_type
        return self.cleaned_data

    def _server_in(self, chosen: Mapping[str, Any]) -> Server | None:
        field: Any = self.fields["server"]
        field.empty_label = _("None: save choices, and send nothing")
        if self.instance.pk:
            field.queryset = Server.objects.filter(kind=KIND_FOR[self.instance.media_type])
        server: Server | None = self.instance.server if self.instance.pk else field.queryset.first()
        if "server" in chosen:
            with contextlib.suppress(forms.ValidationError):
                choice = ServerChoice(chosen, initial={"server": self.instance.server_id})
                choice.full_clean()
                server = field.clean(choice.data["server"])
        return server

    def _offer_options(self, server: Server) -> set[str]:
        self._offer("monitor", MONITORS_FOR[server.media_type].choices)
        if server.media_type == MediaType.MOVIE:
            return {"monitor", "monitor_existing", "search_on_add", "minimum_availability"}
        self.fields["monitor"].help_text = _("For requests that name no seasons.")
        return {"monitor", "monitor_existing", "search_on_add", "series_type", "season_folder"}

    def _offer_lists(self, server: Server) -> set[str]:
        try:
            offer = Arr(server).offer()
        except ArrUnreachable as error:
            self.problem = str(error.message)
            return set()
        if not offer.root_folders:
            self.problem = str(_("The server has no root folder. Add one there, under Settings > Media Management."))
        # The blank comes first, so that a folder or profile which is gone is not silently replaced by another.
        blank = [("", _("Choose…"))]
        self._offer("root_folder_path", blank + [(folder.path, folder.path) for folder in offer.root_folders])
        self._offer("quality_profile_id", blank + _choices(offer.quality_profiles))
        self._offer("language_profile_id", _choices(offer.language_profiles))
        self._offer("tags", _choices(offer.tags))
        used = {"root_folder_path", "quality_profile_id"}
        if offer.language_profiles:
            used.add("language_profile_id")
        if offer.tags or self.instance.tags:
            used.add("tags")
        return used

    def _offer(self, name: str, choices: list[Any]) -> None:
        field: Any = self.fields[name]
        field.choices = choices


def _choices(options: list[Option]) -> list[Any]:
    return [(option.id, option.name) for option in options]


class WordsField(forms.CharField):
    """A list, typed with commas between its items. One that has a comma of its own goes in double quotes."""

    SEPARATORS = ",;\uff0c\uff1b\u3001"

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, max_length=2000, **options)

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return ", ".join(f'"{word}"' if set(word) & set(self.SEPARATORS) else word for word in value)

    def clean(self, value: Any) -> list[str]:
        found = re.findall(f'\\s*"([^"]+)"|([^{self.SEPARATORS}]+)', super().clean(value))
        words = ((quoted or plain).strip() for quoted, plain in found)
        return list(dict.fromkeys(filter(None, words)))


class RuleForm(EditForm, Draft):
    genres = WordsField(label=_("Genres"), help_text=_("As the server spells them, such as: Animation, Family"))
    certifications = WordsField(label=_("Certifications"), help_text=_("Such as: G, PG, TV-Y7"))
    languages = WordsField(label=_("Original languages"), help_text=_("By their English names, such as: Japanese"))
    requesters = WordsField(label=_("Requesters"), help_text=_("Their names in Seerr."))
    studios = WordsField(label=_("Studios"), help_text=_("For movies. Put a name that has a comma in double quotes."))
    networks = WordsField(label=_("Networks"), help_text=_("For series, such as: HBO, BBC One"))
    not_genres = WordsField(label=_("Not these genres"))
    not_certifications = WordsField(label=_("Not these certifications"))
    not_languages = WordsField(label=_("Not these languages"))
    not_requesters = WordsField(label=_("Not these requesters"))
    not_studios = WordsField(label=_("Not these studios"))
    not_networks = WordsField(label=_("Not these networks"))

    class Meta:
        model = Rule
        fields = (
            *("name", "library"),
            *(field for name in WORD_CONDITIONS for field in (name, f"not_{name}")),
            *("year_from", "year_to", "runtime_from", "runtime_to", "is_4k", "is_automatic", "is_active"),
        )
        help_texts: ClassVar = {
            "is_automatic": _("Only for requests that arrive after you save. Those already waiting get a suggestion.")
        }

    def __init__(self, data: Any, rule: Rule) -> None:
        super().__init__(data, rule)
        self.fields["is_4k"].widget.choices = [("unknown", _("Either")), ("true", _("Only 4K")), ("false", _("Not 4K"))]
        library: Any = self.fields["library"]
        library.empty_label = _("Choose…")
        library.label_from_instance = lambda each: f"{each} ({each.get_media_type_display()})"
