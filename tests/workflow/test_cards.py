from kandev.workbench.cards import columns_of
from kandev_queue.prompts import Sender
from kandev_workflow.moves import request_move
from tests.support.races import Racer


def titles(columns):
    return {column.step.name: [card.task.title for card in column.cards] for column in columns if column.cards}


def test_a_task_that_moves_while_the_board_is_read_is_shown_once(local, admin):
    task = local.task()
    reader = Racer(lambda: columns_of(local.workspace, {}), r'"kandev_tasks_task"\."title"')
    request_move(task.pk, local.workspace.steps.get(name="Review").pk, Sender.person(admin))
    assert titles(reader.result()) == {"Review": ["Task"]}


def test_a_board_of_one_step_shows_its_newest_task_first(local):
    local.workspace.steps.exclude(name="Backlog").delete()
    local.task("Old"), local.task("New")
    assert titles(columns_of(local.workspace, {})) == {"Backlog": ["New", "Old"]}
