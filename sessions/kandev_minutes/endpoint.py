"""One question to an OpenAI-compatible endpoint. It gets no tools.

Nothing of a refusal is kept or logged but its status, since providers quote the key in theirs.
"""

import json
import logging
import re
from typing import Any

from kandev.core import http
from kandev.core.encrypted import is_readable
from kandev.core.text import storable
from kandev_minutes.models import Minutes, Writer
from kandev_minutes.parts import BYTES_A_TOKEN
from kandev_minutes.questions import POINTS, Question

logger = logging.getLogger(__name__)

Cause = Minutes.Cause
# A large model on a CPU is this slow.
ANSWER_SECONDS = 1200
MAX_ANSWER_BYTES = 2**20
CAUSES = {401: Cause.KEY, 403: Cause.KEY, 402: Cause.BUSY, 404: Cause.NOT_FOUND, 429: Cause.BUSY, 503: Cause.BUSY}
TOO_LONG = re.compile(rb"context[ _](size|length|window)|too long|too many tokens", re.IGNORECASE)
# No tokeniser joins words across a space, or gives more than three Chinese or Japanese characters a token on average.
AT_LEAST_A_TOKEN = r"[\u3040-\u9fff]{1,3}|[^\s\u3040-\u9fff]+"
# No model's context is smaller than this, so a lower count is a gateway's guess or leaves out cached tokens.
SMALLEST_CONTEXT = 256


class Failed(Exception):
    def __init__(self, cause: Minutes.Cause) -> None:
        super().__init__(cause.value)
        self.cause = cause


class Asker:
    """Sends one job's requests to the model."""

    # Some endpoints refuse a JSON schema. After one refusal it is left out, so that no question is sent twice.
    takes_schema = True

    async def ask(self, writer: Writer, question: Question, lines: str) -> str:
        """Get the model's text. No temperature and no limit is sent, since each is refused by some provider."""
        if not is_readable(writer, "api_key"):
            raise Failed(Cause.KEY)
        messages = [{"role": "system", "content": question.instruction}, {"role": "user", "content": lines}]
        plain = {"model": writer.model, "messages": messages}
        schema = {"name": question.name, "strict": True, "schema": question.schema}
        form = {"response_format": {"type": "json_schema", "json_schema": schema}} if self.takes_schema else {}
        status, body = await _post(writer, plain | form)
        if form and status in (400, 422) and not TOO_LONG.search(body):
            self.takes_schema = False
            status, body = await _post(writer, plain)
        if status != 200:
            logger.warning("The endpoint for minutes refused", extra={"status": status})
            too_long = status == 413 or TOO_LONG.search(body)
            raise Failed(CAUSES.get(status) or (Cause.CONTEXT if too_long else Cause.REFUSED))
        return _text_in(body, writer, lines)


def was_cut(lines: str, prompt_tokens: object, context_tokens: int) -> bool:
    """Tell from an answer's count whether the model read only some of the question.

    Ollama says nothing when it cuts one to its context, to one token less, or to half of it and a few that it keeps.
    """
    if not isinstance(prompt_tokens, int) or prompt_tokens < SMALLEST_CONTEXT:
        return False
    # A count that covers the whole question is a context's size only by chance.
    if prompt_tokens * BYTES_A_TOKEN >= len(f"{POINTS.instruction}{lines}".encode()):
        return False
    sizes = (round(prompt_tokens / 1024) * 1024, context_tokens, context_tokens // 2)
    return any(-1 <= prompt_tokens - size <= 3 for size in sizes) or prompt_tokens < len(
        re.findall(AT_LEAST_A_TOKEN, lines)
    )


async def _post(writer: Writer, question: dict[str, Any]) -> tuple[int, bytes]:
    """Send one request. Follow no redirect, so that the transcript reaches only the host that the button named."""
    headers = {"Authorization": f"Bearer {writer.api_key}"} if writer.api_key else {}
    request = http.Request("POST", f"{writer.url}/chat/completions", headers, json=question)
    try:
        response = await http.fetch(request, seconds=ANSWER_SECONDS, max_bytes=MAX_ANSWER_BYTES)
    except http.TooSlow:
        raise Failed(Cause.SLOW) from None
    except http.TooLong:
        raise Failed(Cause.MALFORMED) from None
    except http.NoAnswer as error:
        logger.warning("The endpoint for minutes cannot be reached", extra={"cause": str(error)})
        raise Failed(Cause.UNREACHABLE) from None
    return response.status, response.body


def _text_in(body: bytes, writer: Writer, lines: str) -> str:
    try:
        answer = json.loads(body)
        choice, counted = answer["choices"][0], (answer.get("usage") or {}).get("prompt_tokens")
        if choice.get("finish_reason") == "length" or was_cut(lines, counted, writer.context_tokens):
            raise Failed(Cause.CONTEXT)
        text = storable(choice["message"]["content"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Failed(Cause.MALFORMED) from None
    # A gateway may pass its error off as the model's answer. Local servers are given a word, such as "none", for a key.
    return text.replace(writer.api_key, "…") if len(writer.api_key) >= 12 else text
