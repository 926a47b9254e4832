"""A prompt as ACP content: the text as typed, then its files."""

import base64
import shutil
from pathlib import Path
from typing import Any

from acp import schema
from django.core.files.storage import default_storage

from kandev_queue.attachments import stored_name
from kandev_queue.prompts import AttachedFile, Prompt
from kandev_runner import sentences
from kandev_runner.pipe import AgentError

# What model providers accept inline. Anything else goes as a link.
INLINE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp"}
MAX_INLINE_BYTES = 5 * 2**20


def content_blocks(prompt: Prompt, folder: Path, scratch: Path, *, takes_images: bool) -> list[Any]:
    blocks: list[Any] = [schema.TextContentBlock(type="text", text=prompt.content)] if prompt.content else []
    for file in prompt.attachments:
        try:
            blocks.append(_attachment(file, scratch, takes_images))
        except OSError as error:
            raise AgentError(
                sentences.UNREADABLE_ATTACHMENT % {"name": file["name"], "cause": error.strerror}
            ) from None
    paths = [file if isinstance(file, str) else file.get("path") for file in prompt.context_files]
    return blocks + [_link(folder / path) for path in paths if isinstance(path, str)]


def _attachment(file: AttachedFile, scratch: Path, takes_images: bool) -> Any:
    with default_storage.open(stored_name(file["attachment_id"])) as stored:
        if takes_images and file["mime_type"] in INLINE_TYPES and file["size"] <= MAX_INLINE_BYTES:
            data = base64.b64encode(stored.read()).decode()
            return schema.ImageContentBlock(type="image", data=data, mime_type=file["mime_type"])
        # A file name holds 255 bytes, which may be as few as 63 characters.
        name = Path(file["name"]).name.encode()[-255:].decode(errors="ignore")
        copy = scratch / file["attachment_id"] / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        with copy.open("wb") as target:
            shutil.copyfileobj(stored, target)
    return _link(copy, mime_type=file["mime_type"], size=file["size"])


def _link(path: Path, **facts: Any) -> schema.ResourceContentBlock:
    return schema.ResourceContentBlock(type="resource_link", name=path.name, uri=path.as_uri(), **facts)
