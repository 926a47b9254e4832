"""Runs one leased session: starts its agent, and sends it each reserved prompt."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from django.db import DatabaseError
from django.db.models import Subquery

from kandev.core.database import in_thread
from kandev.core.encrypted import WrongKey
from kandev.core.errors import InternalError, Refusal
from kandev.core.outages import outage_behind
from kandev.core.wakeups import Listener, deliver, listening
from kandev_execution import processes
from kandev_execution.limit_watch import take_overrun
from kandev_execution.limits import OverLimit
from kandev_execution.logins import renew_before_prompt
from kandev_queue.events import RUNNER_TOPIC, SWEEP_TOPIC, status_topic, turn_topic
from kandev_queue.models import QueueState, Turn
from kandev_queue.session_queue import Queue
from kandev_queue.turns import open_turn_of
from kandev_queue.unrecorded_stops import stop_topic
from kandev_queue.usage import MOST_TOKENS
from kandev_reviews.folders import prepare_reviewer_folder
from kandev_reviews.reviewer_prompt import begin_review
from kandev_runner import sentences
from kandev_runner.agent import Agent, StartCollision
from kandev_runner.assignments import (
    Assignment,
    NextAssignment,
    cancel_open_turn,
    confirm_sending,
    mark_briefed,
    read_context,
    reset_cost_total,
    save_resume_id,
    start_next_assignment,
)
from kandev_runner.blocks import content_blocks
from kandev_runner.file_watch import FileWatch
from kandev_runner.leases import Claim, LeaseLost, release
from kandev_runner.models import AgentContext
from kandev_runner.offer_saver import OfferSaver
from kandev_runner.pipe import AgentError, Pipe
from kandev_runner.setup import run_setup
from kandev_runner.turn import POLL_SECONDS, Ending, RunningTurn
from kandev_runner.writer import Writer
from kandev_sessions.identity import SessionNotFound
from kandev_tools.listener import ToolListener, open_tool_listener
from kandev_workflow.handover import briefing
from kandev_workflow.turn_end import fail_to_start, finish_turn
from kandev_worktrees.folders import Folder, prepare_folder

logger = logging.getLogger(__name__)

IDLE_SECONDS = 30 * 60
# For an archive or a merge whose wake-up was lost. The supervisor finds a turn sooner.
IDLE_POLL_SECONDS = 60
START_RETRIES = 3


class Worker:
    listener: Listener
    # Any change to the queue or its task, which only an idle worker cares about.
    changes: Listener
    tool_listener: ToolListener
    folder_inode: int

    def __init__(self, claim: Claim) -> None:
        self.claim, self.writer = claim, Writer(claim)
        self.files = FileWatch(self.writer)
        self.agent: Agent | None = None
        # Only the task's folder gives an executor, so nothing can be started before that says how.
        self.end_family: Callable[[str], None] = processes.end_family
        self.exchange: Callable[[], None] | None = None
        self.started_for: Assignment | None = None
        self.has_started = False
        self.offers = OfferSaver(self.writer)
        # Set from an agent's start, or its first use of a model, until a prompt is sent.
        self.new_context: AgentContext | None = None
        self.context_was_lost = False
        self.review_briefing = ""
        self.generation: int | None = None
        self.idle_since: float | None = None
        self.read_at = time.monotonic()
        self.retiring = False

    def retire(self) -> None:
        """Have this idle worker exit, to make room for another session."""
        self.retiring = True
        self.listener.wake()

    async def run(self) -> None:
        failure = ""
        try:
            identity = self.claim.identity
            with listening(turn_topic(identity)) as self.listener, listening(status_topic(identity)) as self.changes:
                async with open_tool_listener(identity) as self.tool_listener, asyncio.TaskGroup() as group:
                    writing = group.create_task(self.writer.keep_writing())
                    saving = group.create_task(self.offers.keep_saving())
                    await self.work()
                    writing.cancel()
                    saving.cancel()
        except* (LeaseLost, SessionNotFound):
            pass
        except* Exception as errors:
            failure = str((outage_behind(errors.exceptions[0]) or InternalError).message)
            logger.exception(
                "A session failed", extra={"session_id": self.claim.identity.session_id, "operation": "run"}
            )
        finally:
            self.files.close()
            await self.end_agent()
            self.writer.retries = False
            # If this fails, the lease expires and the next claim closes the turn.
            with contextlib.suppress(LeaseLost, SessionNotFound, DatabaseError):
                await self.writer.do(release, self.generation, failure)

    async def work(self) -> None:
        if self.claim.displaced:
            await asyncio.to_thread(self.end_family, self.claim.displaced)
        upcoming = await self.writer.do(start_next_assignment)
        while True:
            if upcoming.assignment:
                self.idle_since, self.retiring, self.generation = None, False, upcoming.assignment.generation
                upcoming = await self.run_assignment(upcoming.assignment)
                continue
            if self.idle_since is None:
                await self.files.record_pending()
                self.idle_since = time.monotonic()
                # A session may be waiting for this one's place.
                deliver([RUNNER_TOPIC])
            expired = time.monotonic() - self.idle_since > IDLE_SECONDS
            if self.agent is None or self.agent.pipe.ended or upcoming.dismissed or self.retiring or expired:
                return
            upcoming = await self.rest() or upcoming

    async def rest(self) -> NextAssignment | None:
        """Wait a little, and read the queue again if it may have changed. End the agent if its task was merged."""
        is_woken = await self.listener.wait(POLL_SECONDS)
        if not (self.changes.take() or is_woken or time.monotonic() - self.read_at > IDLE_POLL_SECONDS):
            return None
        self.read_at = time.monotonic()
        upcoming, is_merged = await self.writer.do(_read_when_idle, self.generation)
        if is_merged:
            await self.end_agent()
            # Its caches can go now.
            deliver([SWEEP_TOPIC])
        return upcoming

    async def run_assignment(self, assignment: Assignment) -> NextAssignment:
        """Send the assignment's prompt, wait for its turn to end and record that. Return the next one."""
        try:
            blocks = await self.get_ready(assignment)
        except (AgentError, Refusal) as error:
            overrun = str(error) if isinstance(error, OverLimit) else await self.take_overrun()
            await self.end_agent()
            pause = QueueState.Pause.OVER_LIMIT if overrun else QueueState.Pause.AGENT_UNAVAILABLE
            await self.writer.do(fail_to_start, assignment.generation, overrun or str(error), pause)
            return await self.writer.do(start_next_assignment)
        # Nothing is written to the agent until "sent" has committed, so a crash can never double a prompt.
        if blocks is None or not await self.writer.do(confirm_sending, assignment.generation, self.new_context):
            return await self.writer.do(start_next_assignment)

        assert self.agent
        self.files.turn_sent(assignment.generation)
        self.begin_transcript(assignment, self.agent)
        resume_id = self.agent.resume_id
        ending = await RunningTurn(assignment, self.agent, self.writer, self.listener).run(blocks)
        self.writer.recorder.end()
        if overrun := await self.take_overrun():
            ending = Ending(Turn.Outcome.FAILED, overrun, keep_agent=False)
            await self.writer.do(cancel_open_turn, Turn.Cancel.OVER_LIMIT)
        tokens = self.agent.tokens
        if self.agent.resume_id != resume_id:
            await self.writer.do(save_resume_id, self.agent.resume_id)
        if not ending.keep_agent or self.agent.pipe.ended or assignment.reviews:
            await self.end_agent()
        await self.files.after_turn(assignment.generation, ending.outcome)
        # An agent may forget a turn that failed, and the briefing with it.
        if assignment.needs_briefing and ending.outcome == Turn.Outcome.COMPLETED:
            await self.writer.do(mark_briefed)
        if self.exchange:
            await in_thread(self.exchange)
        return await self.writer.do(_finish, assignment.generation, ending, self.writer.recorder.tail, tokens)

    def begin_transcript(self, assignment: Assignment, agent: Agent) -> None:
        recorder = self.writer.recorder
        recorder.begin(assignment.generation)
        if self.context_was_lost:
            recorder.notice(str(sentences.CONTEXT_LOST))
        if assignment.needs_briefing:
            recorder.notice(str(sentences.BRIEFED))
        if (model := assignment.prompt.model or assignment.default_model) and model not in agent.model.names:
            recorder.notice(sentences.NO_SUCH_MODEL % model)
        if (effort := assignment.prompt.effort) and effort not in agent.effort.names:
            recorder.notice(sentences.NO_SUCH_EFFORT % effort)
        self.new_context, self.context_was_lost = None, False

    async def get_ready(self, assignment: Assignment) -> list[Any] | None:
        """Start the agent and return the prompt's content, or None if the turn was withdrawn meanwhile."""
        preparing = asyncio.create_task(self.prepare(assignment))
        try:
            while not await self.listener.wait_beside(preparing, POLL_SECONDS):
                if await self.writer.do(lambda queue: queue.is_idle):
                    break
            else:
                return preparing.result()
        finally:
            preparing.cancel()
            await asyncio.gather(preparing, return_exceptions=True)
        await self.end_agent()
        return None

    async def prepare(self, assignment: Assignment) -> list[Any]:
        if assignment.has_wrong_key:
            raise WrongKey
        agent = self.agent if self.can_reuse_agent(assignment) else None
        if agent and self.exchange:
            await in_thread(self.exchange)
        agent = agent or await self.start_with_retries(assignment)
        await renew_before_prompt(self.claim.token)
        await self.select_model(agent, assignment)
        scratch = processes.scratch_folder(self.claim.token)
        prompt = assignment.prompt
        # A script or a command would not run with words in front of it.
        takes_words = not (assignment.variables or prompt.is_command)
        if undone := await self.files.before_turn(can_be_told=takes_words and not assignment.reviews):
            prompt = replace(prompt, content=f"{undone}\n\n{prompt.content}")
        if self.review_briefing and takes_words:
            prompt = replace(prompt, content=f"{self.review_briefing}\n\n{prompt.content}")
        if assignment.needs_briefing:
            prompt = replace(prompt, content=f"{await in_thread(briefing, self.claim.identity)}\n\n{prompt.content}")
        blocks = partial(content_blocks, prompt, agent.folder, scratch, takes_images=agent.takes_images)
        return await asyncio.to_thread(blocks) if assignment.prompt.attachments else blocks()

    async def select_model(self, agent: Agent, assignment: Assignment) -> None:
        prompt, known = assignment.prompt, dict(agent.default_efforts)
        model = prompt.model if prompt.model in agent.model.names else assignment.default_model
        await agent.select(model, prompt.plan_mode, prompt.effort)
        if self.new_context or agent.default_efforts != known:
            self.new_context = _context_of(agent)
        if assignment.converses:
            await self.offers.follow(agent)

    def can_reuse_agent(self, assignment: Assignment) -> bool:
        """Say whether the running agent is alive, in its folder, and what the profile and workspace still ask for."""
        agent, earlier = self.agent, self.started_for
        if agent is None or earlier is None or agent.pipe.ended or agent.pipe.process.returncode is not None:
            return False
        # Each of a reviewer's turns gets the files and the diff as they are then.
        if assignment.reviews:
            return False
        unchanged = assignment.launch == earlier.launch and assignment.workspace_path == earlier.workspace_path
        unchanged &= assignment.sandbox_policy == earlier.sandbox_policy
        # A folder that was made again is not the one that the agent stands in, and has yet to be set up.
        return unchanged and agent.folder.is_dir() and agent.folder.stat().st_ino == self.folder_inode

    async def start_with_retries(self, assignment: Assignment) -> Agent:
        for _try in range(START_RETRIES):
            with contextlib.suppress(StartCollision):
                return await self.start_agent(assignment)
        return await self.start_agent(assignment)

    async def start_agent(self, assignment: Assignment) -> Agent:
        # It looks at every process on the machine, and a new token has none.
        if self.has_started:
            await self.end_agent()
        self.has_started = True
        ready = await self.set_up_folder()
        if assignment.reviews:
            # In this order, an edit that the reviewer may have missed makes its verdict out of date.
            self.review_briefing = await in_thread(begin_review, self.claim.identity)
            ready = await in_thread(prepare_reviewer_folder, self.claim.identity, ready)
        earlier = await self.writer.do(read_context)
        folder, executor = ready.path, ready.executor.sharing(self.tool_listener.share)
        agent = self.agent = Agent(await Pipe.open(assignment.launch, folder, self.claim.token, executor), folder)
        self.folder_inode = folder.stat().st_ino
        resumed = await agent.start(earlier.agent_session_id if earlier else "", self.tool_listener)
        if resumed and earlier:
            # A resumed agent reports the last prompt's choices, not its defaults.
            agent.default_model, agent.default_efforts = earlier.default_model, earlier.default_efforts
            if not (assignment.launch.mode or assignment.launch.asks):
                agent.default_mode = earlier.default_mode
        if earlier and not (resumed and agent.dialect.keeps_cost_total):
            await self.writer.do(reset_cost_total)
        self.started_for, self.context_was_lost = assignment, earlier is not None and not resumed
        self.new_context = _context_of(agent)
        return agent

    async def set_up_folder(self) -> Folder:
        folder = await in_thread(prepare_folder, self.claim.identity.task_id)
        self.end_family, self.exchange = folder.executor.end, folder.exchange
        if folder.was_restored:
            await self.writer.do(Queue.record_notice, str(sentences.WORKTREE_REMADE), status="")
        for notice in folder.notices:
            await self.writer.do(Queue.record_notice, notice, status="")
        if folder.setup_command:
            await run_setup(folder, self.claim.token, self.writer)
        await self.files.start()
        return folder

    async def take_overrun(self) -> str:
        return await take_overrun(self.agent.pipe.process) if self.agent else ""

    async def end_agent(self) -> None:
        # Between turns, by what it had left running.
        if self.agent and self.agent.pipe.ended and (overrun := await self.take_overrun()):
            self.writer.recorder.notice(overrun)
        if self.agent:
            await self.agent.close()
        # Also for a start or a close that was cancelled halfway.
        await asyncio.to_thread(self.end_family, self.claim.token)
        self.agent = self.started_for = None

    async def watch_unrecorded_stops(self) -> None:
        """Act on each Stop that the database could not record. The worker itself is then waiting to write."""
        with listening(stop_topic(self.claim.identity)) as listener:
            while True:
                await listener.wait(None)
                self.writer.queue_stop()
                await asyncio.to_thread(self.end_family, self.claim.token)


def _context_of(agent: Agent) -> AgentContext:
    return AgentContext(
        agent_session_id=agent.resume_id,
        default_model=agent.default_model,
        default_mode=agent.default_mode,
        default_efforts=dict(agent.default_efforts),
    )


def _read_when_idle(queue: Queue, generation: int | None) -> tuple[NextAssignment, bool]:
    upcoming = start_next_assignment(queue)
    return upcoming, not upcoming.assignment and _is_merged_since(queue, generation)


def _is_merged_since(queue: Queue, generation: int | None) -> bool:
    opened_at = Turn.objects.filter(session=queue.session, generation=generation or 0).values("opened_at")
    return queue.task.merges.filter(merged_at__gt=Subquery(opened_at)).exists()


def _finish(queue: Queue, generation: int, ending: Ending, output: str, tokens: int | None) -> NextAssignment:
    if tokens and (turn := open_turn_of(queue, generation)):
        # Closing the turn stores it.
        turn.tokens = min(tokens, MOST_TOKENS)
    finish_turn(
        queue, generation, ending.outcome, ending.reason, output, ending.retryable, plan_is_open=ending.plan_is_open
    )
    return start_next_assignment(queue)
