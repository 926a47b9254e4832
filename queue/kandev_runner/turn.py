"""One sent turn, from the write to the agent until the agent has finished or stopped."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

from acp import schema
from django.conf import settings
from django.utils import timezone

from kandev.core.stored_text import cleaned
from kandev.core.terminal import plain
from kandev.core.text import storable
from kandev.core.wakeups import Listener
from kandev.core.zones import find_zone
from kandev_queue.models import Turn
from kandev_runner import sentences
from kandev_runner.agent import Agent, Reply
from kandev_runner.assignments import Assignment, read_signals
from kandev_runner.content import clip
from kandev_runner.elicitation import fields_of
from kandev_runner.failure_kinds import classify
from kandev_runner.failures import Failure
from kandev_runner.permissions import read_values, withdraw_permission
from kandev_runner.pipe import AgentError, NotSignedIn
from kandev_runner.questions import ACCEPT
from kandev_runner.recorder import Draft
from kandev_runner.reviewer_calls import is_reviewers_tool
from kandev_runner.stuck_requests import STUCK_SECONDS, StuckRequests
from kandev_runner.turn_timer import TurnTimer
from kandev_runner.writer import Writer
from kandev_workflow.retries import PASSING_FAULT, RetryableFailure

POLL_SECONDS = 5
CANCEL_SECONDS = 5
QUIET_SECONDS = 3


@dataclass(frozen=True)
class Ending:
    outcome: Turn.Outcome
    reason: str = ""
    keep_agent: bool = True
    failure: Failure | None = None
    retryable: RetryableFailure | None = None
    # The turn ran in plan mode, and no person has approved its plan yet.
    plan_is_open: bool = False


class RunningTurn:
    def __init__(self, assignment: Assignment, agent: Agent, writer: Writer, listener: Listener) -> None:
        self.assignment, self.agent, self.writer, self.listener = assignment, agent, writer, listener
        self.questions: dict[int, asyncio.Future[str | None]] = {}
        self.withdrawn: list[int] = []
        self.stuck = StuckRequests(self.ask)
        self.timer = TurnTimer(writer, assignment.max_minutes)
        prompt = assignment.prompt
        # The switch may still be on for a command such as /compact, which makes no plan.
        self.plan_is_open = prompt.plan_mode and not prompt.is_command

    async def run(self, blocks: list[Any]) -> Ending:
        self.agent.on_update, self.agent.ask, self.agent.question = self.record_update, self.ask, self.question
        meta = {"variables": self.assignment.variables} if self.assignment.variables else {}
        prompting = asyncio.create_task(self.agent.prompt(blocks, meta))
        try:
            while not await self.listener.wait_beside(prompting, self.poll_seconds):
                while self.withdrawn:
                    self.questions.pop(withdrawn := self.withdrawn.pop(), None)
                    await self.writer.do(withdraw_permission, withdrawn)
                await self.timer.check(asking=bool(self.questions))
                cancel, answers = await self.writer.do(read_signals, list(self.questions))
                for message_id, option_id in answers.items():
                    self.questions.pop(message_id).set_result(option_id)
                if cancel:
                    return await self.cancel(prompting, cancel)
                if ending := await self.end_if_stalled(prompting):
                    return replace(ending, retryable=self.classify_ending(ending))
                await self.ask_stuck_requests()
            ending = _ending(prompting)
            return replace(ending, retryable=self.classify_ending(ending), plan_is_open=self.plan_is_open)
        finally:
            self.drop_questions()
            prompting.cancel()

    @property
    def poll_seconds(self) -> float:
        # A subagent that has asked once is likely to ask again.
        return STUCK_SECONDS if self.stuck.has_found_any and self.is_quiet else POLL_SECONDS

    @property
    def is_quiet(self) -> bool:
        return not self.questions and self.timer.quiet_seconds >= QUIET_SECONDS

    async def ask_stuck_requests(self) -> None:
        agent, pipe = self.agent, self.agent.pipe
        if self.is_quiet:
            found = await asyncio.to_thread(
                agent.dialect.find_stuck_requests, pipe.executor, pipe.process.pid, agent.folder
            )
            # One of them may have arrived meanwhile.
            self.stuck.start_asking(found if self.is_quiet else ())

    def record_update(self, update: Any) -> None:
        self.timer.reset_silence()
        self.writer.recorder.add(update)

    async def end_if_stalled(self, prompting: asyncio.Task[str]) -> Ending | None:
        """Fail a turn that the agent keeps open while it waits to retry, so that the queue decides what to do."""
        agent, pipe = self.agent, self.agent.pipe
        if not self.is_quiet:
            return None
        failure = await asyncio.to_thread(
            agent.dialect.find_silent_failure, pipe.executor, pipe.process.pid, agent.folder
        )
        if failure is None:
            return None
        obeyed = await self.interrupt(prompting)
        reason = cleaned(failure.words, lambda words: clip(pipe.without_secrets(plain(storable(words))), 4000))
        return Ending(Turn.Outcome.FAILED, reason, obeyed, failure)

    def classify_ending(self, ending: Ending) -> RetryableFailure | None:
        # A script's output is never read as a usage limit or a passing fault.
        if ending.outcome != Turn.Outcome.FAILED or not self.assignment.converses:
            return None
        if ending.failure is None:
            return PASSING_FAULT if self.agent.pipe.ended else None
        # The agent has the server's TZ, unless its profile sets one.
        zone = find_zone(self.assignment.launch.env.get("TZ", "")) or settings.TIME_ZONE
        return classify(ending.failure, timezone.now(), ZoneInfo(zone))

    async def cancel(self, prompting: asyncio.Task[str], why: str) -> Ending:
        obeyed = await self.interrupt(prompting)
        # Stop leaves no process behind. Send Now wants the same agent again at once.
        return Ending(Turn.Outcome.STOPPED, keep_agent=obeyed and why == Turn.Cancel.SEND_NOW)

    async def interrupt(self, prompting: asyncio.Task[str]) -> bool:
        """Ask the agent to end its turn, and return whether it did."""
        await self.agent.cancel()
        self.drop_questions()
        await asyncio.wait([prompting], timeout=CANCEL_SECONDS)
        return prompting.done() and prompting.exception() is None

    def drop_questions(self) -> None:
        self.agent.ask, self.agent.question = self.refuse, self.leave_unanswered
        while self.questions:
            self.questions.popitem()[1].set_result(None)

    async def refuse(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> None:
        """Refuse a permission request that comes after the turn, from work that the agent left running."""
        title = self.writer.recorder.title_of(call)
        self.writer.recorder.notice(sentences.LATE_REQUEST % title)

    async def leave_unanswered(self, text: str, form: schema.ElicitationSchema) -> Reply:
        self.writer.recorder.notice(sentences.LATE_QUESTION % clip(text, 1000))
        return schema.CancelElicitationResponse(action="cancel")

    async def question(self, text: str, form: schema.ElicitationSchema) -> Reply:
        fields, declined = fields_of(form), schema.DeclineElicitationResponse(action="decline")
        if fields is None:
            self.writer.recorder.notice(sentences.FORM_NOT_SHOWN % clip(text, 1000))
            return declined
        if self.assignment.approve_all:
            asked = " ".join([text, *(field["label"] for field in fields)])
            self.writer.recorder.notice(sentences.DECLINED_UNATTENDED % clip(asked, 1000))
            return declined
        request = self.writer.recorder.question(text, fields)
        chosen = await self.wait_for_answer(request)
        if chosen == ACCEPT and request.saved:
            values = await self.writer.do(read_values, request.saved.pk)
            return schema.AcceptElicitationResponse(action="accept", content=values)
        return declined if chosen else schema.CancelElicitationResponse(action="cancel")

    async def ask(self, call: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        request = self.writer.recorder.permission(call, options)
        # Allowing once keeps every later use in the transcript too.
        allow = [
            option.option_id for kind in ("allow_once", "allow_always") for option in options if option.kind == kind
        ]
        # Some agents ask for a plan's approval themselves, and then carry it out in the same turn.
        if self.plan_is_open and request.data.get("kind") == "switch_mode":
            chosen = await self.wait_for_answer(request)
            self.plan_is_open = chosen not in allow
            return chosen
        # Nobody should have to let a reviewer do the one thing that it was asked for.
        announced = self.writer.recorder.tools.get(call.tool_call_id, request)
        names = request.text, announced.text, call.tool_call_id
        is_expected = self.assignment.reviews and is_reviewers_tool(request.data.get("kind", ""), *names)
        if (self.assignment.approve_all or is_expected) and allow:
            request.status = "answered"
            request.data |= {"chosen": allow[0], "answered_by": None}
            approved = sentences.APPROVED % request.text
            self.writer.recorder.notice(approved, call_id=request.data.get("call_id", ""))
            await self.writer.flush()
            return allow[0]
        return await self.wait_for_answer(request)

    async def wait_for_answer(self, request: Draft) -> str | None:
        await self.writer.flush()
        if self.agent.ask != self.ask or request.saved is None:
            return None
        answer: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self.questions[request.saved.pk] = answer
        # The answer may have come between that write and this line.
        self.listener.wake()
        try:
            return await asyncio.shield(answer)
        except asyncio.CancelledError:
            self.withdrawn.append(request.saved.pk)
            self.listener.wake()
            raise


def _ending(prompting: asyncio.Task[str]) -> Ending:
    try:
        stop_reason = prompting.result()
    except AgentError as error:
        # An agent reads its credentials as it starts.
        return Ending(Turn.Outcome.FAILED, str(error), not isinstance(error, NotSignedIn), error.failure)
    if stop_reason == "end_turn":
        return Ending(Turn.Outcome.COMPLETED)
    reasons = {
        "max_tokens": sentences.TOKEN_LIMIT,
        "max_turn_requests": sentences.STEP_LIMIT,
        "refusal": sentences.PROMPT_REFUSED,
    }
    return Ending(Turn.Outcome.FAILED, str(reasons.get(stop_reason, sentences.ENDED_EARLY)))
