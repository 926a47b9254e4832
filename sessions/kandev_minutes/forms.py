import re
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.encrypted import is_readable
from kandev.core.secret_inputs import SecretInput
from kandev.core.stale_edits import EditForm
from kandev_minutes.models import Writer


class WriterForm(EditForm, forms.Form):
    """A plain form, so that the saved key is never among its values."""

    def __init__(self, data: Any, writer: Writer) -> None:
        self.writer = writer
        self.has_key = is_readable(writer, "api_key") and bool(writer.api_key)
        super().__init__(data, initial={name: getattr(writer, name) for name in ("url", "model", "context_tokens")})
        if self.has_key:
            self.fields["api_key"].help_text = _(
                "Leave it empty to keep the saved key. It is dropped if the address is another server's."
            )

    url = forms.CharField(
        label=_("Address"),
        max_length=300,
        help_text=_("Such as http://localhost:11434/v1 for Ollama, or http://localhost:8080/v1 for llama.cpp."),
    )
    model = forms.CharField(label=_("Model"), max_length=200)
    api_key = forms.CharField(
        label=_("API key"), required=False, max_length=2000, widget=SecretInput({"autocomplete": "new-password"})
    )
    context_tokens = forms.IntegerField(
        label=_("Context, in tokens"),
        min_value=2048,
        max_value=2_000_000,
        help_text=_("As the endpoint runs the model. A longer meeting is sent in parts."),
    )

    def clean_url(self) -> str:
        url: str = self.cleaned_data["url"].rstrip("/").removesuffix("/chat/completions")
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or re.search(r"[@?#\s\\]", url):
            raise forms.ValidationError(_("Give an http or https address with no password and no query in it."))
        # People copy the address that their server prints, which lacks /v1.
        return url if parts.path else f"{url}/v1"

    def clean_api_key(self) -> str:
        key: str = self.cleaned_data["api_key"]
        if not re.fullmatch("[!-~]*", key):
            raise forms.ValidationError(_("A key has no spaces or accents. Copy it again."))
        if key or not self.has_key:
            return key
        # A saved key belongs to the saved server, and must not be sent to a new address.
        same_server = urlsplit(self.cleaned_data.get("url", ""))[:2] == urlsplit(self.writer.url)[:2]
        return self.writer.api_key if same_server else ""
