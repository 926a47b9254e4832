"""A person's saved prompts, and their routes."""

import re
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils.translation import gettext as _
from rest_framework import serializers

from kandev.core.accounts import signed_in
from kandev.core.api import Text, page_of
from kandev.core.errors import Conflict, Invalid
from kandev.core.resources import Resource
from kandev.core.text import MAX_LONG_TEXT
from kandev_queue.models import SavedPrompt

# The composer reads them as one page.
MOST_PROMPTS = 100
LONGEST_NAME = 50


def save_prompt(prompt: SavedPrompt, name: str | None = None, text: str | None = None) -> SavedPrompt:
    """Store a saved prompt. Its name is typed after a slash, so drop a leading one and hyphenate spaces."""
    if name is not None:
        prompt.name = re.sub(r"\s+", "-", name.removeprefix("/").strip())
    if text is not None:
        prompt.text = text
    if not re.fullmatch(r"[^/@]+", prompt.name) or not prompt.name.isprintable():
        raise Invalid(_("Give it a name, without / or @."))
    if not prompt.text.strip():
        raise Invalid(_("A saved prompt needs some text."))
    if SavedPrompt.objects.filter(owner=prompt.owner_id).exclude(pk=prompt.pk).count() >= MOST_PROMPTS:
        raise Conflict(_("You have 100 saved prompts, which is the most. Delete one first."))
    try:
        with transaction.atomic():
            prompt.save()
    except IntegrityError:
        raise Conflict(_("You have a saved prompt with this name. Choose another, or edit that one.")) from None
    return prompt


class SavedPromptSerializer(serializers.Serializer[SavedPrompt]):
    id = Text(read_only=True)
    name = Text(max_length=LONGEST_NAME)
    text = Text(max_length=MAX_LONG_TEXT, trim_whitespace=False)

    def create(self, validated_data: dict[str, Any]) -> SavedPrompt:
        return save_prompt(SavedPrompt(owner=signed_in(self.context["request"])), **validated_data)

    def update(self, instance: SavedPrompt, validated_data: dict[str, Any]) -> SavedPrompt:
        return save_prompt(instance, **validated_data)


class SavedPromptViewSet(Resource):
    """Your saved prompts. Spaces in a name become hyphens. A taken name, or a prompt past the 100th, gets 409."""

    serializer_class = SavedPromptSerializer
    pagination_class = page_of("saved_prompts")
    queryset = SavedPrompt.objects.none()

    def get_queryset(self) -> QuerySet[SavedPrompt]:
        return SavedPrompt.objects.filter(owner=signed_in(self.request))
