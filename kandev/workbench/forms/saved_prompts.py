from django import forms
from django.utils.translation import gettext_lazy as _

from kandev.core.forms import LongText
from kandev.core.stale_edits import EditForm
from kandev_queue.saved_prompts import LONGEST_NAME


class SavedPromptForm(EditForm, forms.Form):
    name = forms.CharField(
        label=_("Name"),
        max_length=LONGEST_NAME,
        widget=forms.TextInput({"autofocus": True, "autocapitalize": "none"}),
        help_text=_("Type / and this name in the prompt box to bring the text back."),
    )
    text = LongText(8, label=_("Text"))
