"""The loop that writes minutes. Any number may run."""

import asyncio
import contextlib
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from kandev.core.database import in_database, in_thread
from kandev.core.wakeups import listening
from kandev_minutes import jobs
from kandev_minutes.endpoint import Asker, Failed
from kandev_minutes.models import Item, Minutes, Writer
from kandev_minutes.parts import Line, Point, in_parts, lines_of, numbered, points_in, room_in, size_of
from kandev_minutes.questions import POINTS, REPLACEMENTS, Malformed, Question
from kandev_minutes.settlement import groups_to_compare, in_order, replacements_in, settled
from kandev_sessions.transcripts import transcript_of

Read = TypeVar("Read")

POLL_SECONDS = 15
# A longer summary is summed up in turn, up to this many times.
SUMMARY_POINTS, ROUNDS = 5, 4


async def keep_writing() -> None:
    with listening(jobs.TOPIC) as listener:
        while True:
            while job := await in_database(jobs.claim):
                await write(job)
            await listener.wait(POLL_SECONDS)


async def write(job: Minutes) -> None:
    """Write the minutes, renewing the lease while the model works. Cancel the request if the lease is lost."""
    work = asyncio.create_task(_Draft(job).write_and_save())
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
        self.job, self.asker = job, Asker()
        # The most bytes of lines in one question. It shrinks when the endpoint finds one too long.
        self.room = 0

    async def write_and_save(self) -> None:
        lines = await in_thread(lambda: list(lines_of(transcript_of(self.job.session))))
        writer = await self._writer()
        self.room = room_in(writer.context_tokens)
        parts = in_parts(lines, self.room)
        answers: list[list[Point]] = []
        for number, part in enumerate(parts, 1):
            answers += await self._ask_for_points(part)
            await in_database(jobs.renew, self.job, progress=number / (len(parts) + 1))
        if not any(answers):
            # Clear the cached answers, or a retry would get the same empty ones.
            await in_database(jobs.renew, self.job, answers={})
            raise Failed(Minutes.Cause.EMPTY)
        summary, replacements = _summary_in(answers), {}
        agreed = [point for some in answers for point in in_order(some) if point.kind != Item.Kind.SUMMARY]
        if len(answers) > 1:
            summary, replacements = await self._condense_summary(summary), await self._ask_for_replacements(agreed)
        await in_database(jobs.complete, self.job, writer.model, settled(summary, {}) + settled(agreed, replacements))

    async def _writer(self) -> Writer:
        """Load the endpoint's settings again for each question, since an admin may change or remove them."""
        writer = await in_database(Writer.objects.first)
        if writer is None or writer.destination != self.job.destination:
            raise Failed(Minutes.Cause.MOVED)
        return writer

    async def _ask_for_points(self, lines: Sequence[Line]) -> list[list[Point]]:
        """Ask for the points in these lines, halving them while they are too long. Return a list for each request."""
        if len(lines) == 1 or size_of(lines) <= self.room:
            try:
                return [await self._ask_and_cache(POINTS, lines, partial(points_in, lines=lines))]
            except Failed as failure:
                self._shrink(failure, lines, fewest=1)
        middle = len(lines) // 2
        return await self._ask_for_points(lines[:middle]) + await self._ask_for_points(lines[middle:])

    async def _condense_summary(self, summary: list[Point]) -> list[Point]:
        for _ in range(ROUNDS):
            if len(summary) > SUMMARY_POINTS:
                parts, summary = in_parts(summary, self.room), []
                for part in parts:
                    summary += _summary_in(await self._ask_for_points(part)) or part
        return summary

    async def _ask_for_replacements(self, points: Sequence[Point]) -> dict[int, int]:
        named = [replace(point, text=f"{point.kind}: {point.text}") for point in points]
        found: dict[int, int] = {}
        for places in groups_to_compare(named, self.room) if len(named) > 1 else ():
            lines = [named[place] for place in places]
            try:
                found |= await self._ask_and_cache(REPLACEMENTS, lines, partial(replacements_in, places=places))
            except Failed as failure:
                self._shrink(failure, lines, fewest=2)
                return await self._ask_for_replacements(points)
        return found

    def _shrink(self, failure: Failed, lines: Sequence[Line], fewest: int) -> None:
        """Make later questions shorter, or raise the failure if that cannot help."""
        if failure.cause != Minutes.Cause.CONTEXT or len(lines) <= fewest:
            raise failure
        self.room = min(self.room, size_of(lines)) * 3 // 4

    async def _ask_and_cache(self, question: Question, lines: Sequence[Line], read: Callable[[str], Read]) -> Read:
        writer, text = await self._writer(), numbered(lines)
        digest = hashlib.sha256(f"{writer.model}\n{question.name}\n{text}".encode()).hexdigest()
        answer = self.job.answers.get(digest) or await self.asker.ask(writer, question, text)
        try:
            found = read(answer)
        except Malformed:
            raise Failed(Minutes.Cause.MALFORMED) from None
        self.job.answers[digest] = answer
        await in_database(jobs.renew, self.job, answers=self.job.answers)
        return found


def _summary_in(answers: Iterable[list[Point]]) -> list[Point]:
    return [point for some in answers for point in some if point.kind == Item.Kind.SUMMARY]
