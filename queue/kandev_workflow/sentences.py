"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

NOT_TESTED = sentence("workflow.not_tested", "Only work that has passed its tests is merged: %s.")
TAKEN_OVER = sentence("workflow.taken_over", "%(old)s is at its usage limit, so %(new)s has taken over.")
NO_AGENT_FOR_PROMPT = sentence(
    "workflow.no_agent_for_prompt", "No agent would take this prompt. Start a session first, or move without a prompt."
)
PROMPT_INTO_SHELL = sentence(
    "workflow.prompt_into_shell",
    "A move into a Shell step cannot carry a prompt, since Shell would run it as a script.",
)
MOVE_DROPPED = sentence("workflow.move_dropped", "A pending move was dropped, so its prompt was not sent:")
NOT_MERGED = sentence("workflow.not_merged", "It could not be merged.")
RISKY_FILES = sentence(
    "workflow.risky_files",
    "These new files look like secrets or dumps, so a person must look before they go further: %s",
)
LEFT_LINE_CHANGED = sentence("workflow.left_line_changed", "The task's files changed, so it has left the merge line.")
TEST_CANNOT_START = sentence("workflow.test_cannot_start", "The test before the merge cannot start. %s")
TEST_GAVE_NO_RESULT = sentence(
    "workflow.test_gave_no_result", "The test before the merge ended five times with no result."
)
AWAITED_UNMERGED = sentence("workflow.awaited_unmerged", "Some of its work is not merged.")
CHANGED_DURING_TEST = sentence(
    "workflow.changed_during_test", "The files changed while the tests ran, so this run does not count as a pass."
)
