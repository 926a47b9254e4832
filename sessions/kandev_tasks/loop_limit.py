"""Limits how often automation may move or prompt a task before a person acts. Each function takes a locked task."""

from kandev.core.events import Event, emit
from kandev.core.wakeups import announce
from kandev_tasks.models import Step, Task
from kandev_tasks.workspaces import workspace_topic

LOOP_LIMIT = 5


def reset_loop_limit(task: Task, *, answers_plan: bool = True) -> None:
    """Reset the counts of automatic moves and prompts, and clear the task's attention flag."""
    attention = task.attention if task.attention == Task.Attention.PLAN and not answers_plan else ""
    if task.automatic_moves or task.agent_prompts or task.attention != attention:
        task.automatic_moves, task.agent_prompts, task.attention = {}, 0, attention
        _save(task)


def count_automatic_move(task: Task, step: Step) -> bool:
    """Count an automatic move and return True or, at the limit, flag the task for a person and return False."""
    allowed: bool = task.automatic_moves.get(step.pk, 0) < LOOP_LIMIT
    if allowed:
        task.automatic_moves[step.pk] = task.automatic_moves.get(step.pk, 0) + 1
    else:
        _flag_for_a_person(task, Task.Attention.MOVE_LOOP)
    _save(task)
    return allowed


def count_agent_prompt(task: Task) -> bool:
    """Count an agent's prompt and return True or, at the limit, flag the task for a person and return False."""
    allowed = task.agent_prompts < LOOP_LIMIT
    if allowed:
        task.agent_prompts += 1
    else:
        _flag_for_a_person(task, Task.Attention.MESSAGE_LOOP)
    _save(task)
    return allowed


def _flag_for_a_person(task: Task, attention: Task.Attention) -> None:
    # Notify only once, since an agent may keep trying.
    if not task.attention:
        emit(Event.LOOP_STOPPED, task, attention.label)
    task.attention = attention


def _save(task: Task) -> None:
    task.save(update_fields=["automatic_moves", "agent_prompts", "attention"])
    announce(workspace_topic(task.workspace_id))
