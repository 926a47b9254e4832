"""The loop that writes minutes. Any number may run."""

import asyncio
import contextlib
import hashlib
from collections.abc import Iterable, Sequence

from kandev.core.database import in_database, in_thread
from kandev.core.wakeups import listening
from kandev_minutes import jobs
from kandev_minutes.endpoint import MOST_POINTS, Failed, ask
from kandev_minutes.models import MAX_ITEMS, Item, Minutes, Writer
from kandev_minutes.parts import Line, Point, in_parts, lines_of, numbered, points_in
from kandev_sessions.transcripts import transcript_of

POLL_SECONDS = 15
# How often a part that the model finds too long is halved, and how often summaries are summed up in turn.
HALVINGS, ROUNDS = 3, 4


async def keep_writing() -> None:
    with listening(jobs.TOPIC) as listener:
        while True:
            while job := await in_database(jobs.claim):
                await write(job)
            await listener.wait(POLL_SECONDS)


async def write(job: Minutes) -> None:
    """Keeps the lease while the model works, and hangs up on it once the lease is lost."""
    work = asyncio.create_task(_Draft(job).finish())
    try:
        with contextlib.suppress(jobs.LeaseLost):
            while not (await asyncio.wait([work], timeout=jobs.LEASE.total_seconds() / 6))[0]:
                await in_database(jobs.renew, job)
            work.result()
    except Failed as failure:
        await in_database(jobs.fail, job, failure.cause)
    except asyncio.CancelledError:
        await in_database(jobs.release, job)
        raise
    finally:
        work.cancel()


class _Draft:
    def __init__(self, job: Minutes) -> None:
        self.job = job

    async def finish(self) -> None:
        lines = await in_thread(lambda: list(lines_of(transcript_of(self.job.session))))
        writer = await self._writer()
        parts = in_parts(lines, writer.context_tokens)
        points: list[Point] = []
        for number, part in enumerate(parts, 1):
            points += await self._points(part)
            await in_database(jobs.renew, self.job, progress=number / (len(parts) + 1))
        summary = _summary_in(points)
        for _ in range(ROUNDS if len(parts) > 1 else 0):
            if len(summary) > MOST_POINTS["summary"]:
                summed_up = [await self._points(part) for part in in_parts(summary, writer.context_tokens)]
                summary = _summary_in(point for some in summed_up for point in some) or summary
        distinct: dict[tuple[str, str], Point] = {}
        for point in [*summary, *(point for point in points if point.kind != Item.Kind.SUMMARY)]:
            distinct.setdefault((point.kind, point.text), point)
        await in_database(jobs.complete, self.job, writer.model, list(distinct.values())[:MAX_ITEMS])

    async def _writer(self) -> Writer:
        """Read before each question, since an admin may take the endpoint away."""
        writer = await in_database(Writer.objects.first)
        if writer is None or writer.destination != self.job.destination:
            raise Failed(Minutes.Cause.MOVED)
        return writer

    async def _points(self, lines: Sequence[Line], halvings: int = HALVINGS) -> list[Point]:
        writer, question = await self._writer(), numbered(lines)
        digest = hashlib.sha256(f"{writer.model}\n{question}".encode()).hexdigest()
        try:
            answer = self.job.answers.get(digest) or await ask(writer, question)
        except Failed as failure:
            if failure.cause != Minutes.Cause.CONTEXT or not halvings or len(lines) < 2:
                raise
            halves = lines[: len(lines) // 2], lines[len(lines) // 2 :]
            return [point for half in halves for point in await self._points(half, halvings - 1)]
        if (points := points_in(answer, lines)) is None:
            raise Failed(Minutes.Cause.MALFORMED)
        self.job.answers[digest] = answer
        await in_database(jobs.renew, self.job, answers=self.job.answers)
        return points


def _summary_in(points: Iterable[Point]) -> list[Point]:
    return [point for point in points if point.kind == Item.Kind.SUMMARY]
