"""When two prompts are joined, by Auto-merge or by hand, and what they become. No database here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from kandev_queue.prompts import Prompt, excess

BLANK_LINE = "\n\n"


def join(earlier: Prompt, later: Prompt, between: str = BLANK_LINE) -> Prompt:
    references: dict[str, dict[str, Any]] = {}
    for reference in (*earlier.entity_references, *later.entity_references):
        references.setdefault(reference["ref"], reference)
    files = [*earlier.context_files, *later.context_files]
    return replace(
        earlier,
        content=between.join(text for text in (earlier.content, later.content) if text),
        attachments=[*earlier.attachments, *later.attachments],
        entity_references=list(references.values()),
        context_files=[file for index, file in enumerate(files) if file not in files[:index]],
        model=earlier.model or later.model,
        effort=earlier.effort or later.effort,
        # What was only to be planned must not be carried out.
        plan_mode=earlier.plan_mode or later.plan_mode,
        # With the key, the next coalescing prompt would overwrite what was joined on.
        coalesce_key="",
    )


def can_join(one: Prompt, other: Prompt) -> bool:
    return not (one.is_command or other.is_command)


def join_all(prompts: Sequence[Prompt]) -> Prompt:
    return reduce(join, prompts)


def belong_together(one: Prompt, other: Prompt) -> bool:
    """Say whether the two can be one prompt that still means what each of them meant."""
    return (
        one.sender.same_as(other.sender)
        and (one.model, one.effort, one.plan_mode) == (other.model, other.effort, other.plan_mode)
        and can_join(one, other)
    )


def can_fold(tail: Prompt, new: Prompt) -> bool:
    return (
        belong_together(tail, new)
        and tail.aside == new.aside
        and not (tail.coalesce_key or new.coalesce_key)
        and excess(join(tail, new)) is None
    )
