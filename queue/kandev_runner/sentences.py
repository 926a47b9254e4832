"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

NO_PLAN_MODE = sentence(
    "runner.no_plan_mode", "This agent has no plan mode. Remove the prompt, and queue it without plan mode."
)
NO_MODES = sentence("runner.no_modes", "This agent has no modes. In Settings, clear its starting mode “%s”.")
NO_SUCH_MODE = sentence(
    "runner.no_such_mode", "The agent has no mode “%(mode)s”. In Settings, clear it or choose from: %(modes)s."
)
NO_ACP = sentence(
    "runner.no_acp", "The agent does not answer in ACP. Check in Settings that its command starts it in ACP mode."
)
NOT_SIGNED_IN = sentence(
    "runner.not_signed_in",
    "The agent is not signed in (%s). Add its API key to the agent's environment in Settings, or sign in with its "
    "own command as the user that runs Kandev.",
)
UNREADABLE_ATTACHMENT = sentence(
    "runner.unreadable_attachment",
    "Cannot read the attachment “%(name)s”: %(cause)s. Edit the prompt and attach it again.",
)
MODEL_FAILED = sentence("runner.model_failed", "The agent's model failed.")
NO_ANSWER = sentence(
    "runner.no_answer",
    "The model gave no answer, as when a safety filter blocks it. Reword the prompt and send it again.",
)
CHECKPOINT_TIMED_OUT = sentence(
    "runner.checkpoint_timed_out", "Git took too long, so there are none until the agent next starts."
)
NO_CHECKPOINT = sentence("runner.no_checkpoint", "No checkpoint was saved. %s")
NO_SHELL = sentence(
    "runner.no_shell", "No shell runs the command, so “%s” was taken as typed. Write it out, or use a script."
)
CANNOT_RUN = sentence(
    "runner.cannot_run", "Cannot run “%(command)s”: %(cause)s. Install it, or correct the agent's command in Settings."
)
MESSAGE_TOO_LARGE = sentence(
    "runner.message_too_large", "The agent sent a message larger than 32 MiB. Ask it for less output at a time."
)
OUTPUT_CLOSED = sentence(
    "runner.output_closed", "The agent closed its output. Check in Settings that its command starts it in ACP mode."
)
AGENT_KILLED = sentence(
    "runner.agent_killed", "The agent was ended by a signal (%s). The machine may have run out of memory."
)
AGENT_EXITED = sentence("runner.agent_exited", "The agent exited (code %s). Check its command in Settings with Test.")
LAST_OUTPUT = sentence("runner.last_output", "Its last output:")
OUTPUT_CUT = sentence(
    "runner.output_cut", "This turn's output passed 2,000,000 characters. The rest is left out, but for its end."
)
CORRECT_SETUP = sentence("runner.correct_setup", "Correct it in the workspace's settings, then resume the queue.")
THEN_RESUME = sentence("runner.then_resume", "%s Then resume the queue.")
LATE_REQUEST = sentence("runner.late_request", "Not allowed, since the turn was over: %s")
LATE_QUESTION = sentence("runner.late_question", "Not answered, since the turn was over: %s")
FORM_NOT_SHOWN = sentence("runner.form_not_shown", "Declined, since its form cannot be shown: %s")
DECLINED_UNATTENDED = sentence("runner.declined_unattended", "Declined, since this agent works unattended: %s")
APPROVED = sentence("runner.approved", "Approved automatically: %s")
TOKEN_LIMIT = sentence("runner.token_limit", "The agent reached its limit of tokens. Ask it to continue.")
STEP_LIMIT = sentence("runner.step_limit", "The agent reached its limit of steps for one turn. Ask it to continue.")
PROMPT_REFUSED = sentence("runner.prompt_refused", "The agent refused this prompt. Reword it and send it again.")
ENDED_EARLY = sentence("runner.ended_early", "The agent ended this turn before it was done.")
CONTEXT_LOST = sentence("runner.context_lost", "The agent could not resume this conversation, so its context was lost.")
BRIEFED = sentence(
    "runner.briefed", "The agent was told about the task, its conversation so far and the changed files."
)
NO_SUCH_MODEL = sentence("runner.no_such_model", "The agent does not offer the model “%s”, so it uses its default.")
NO_SUCH_EFFORT = sentence("runner.no_such_effort", "The model does not offer the effort “%s”, so it uses its default.")
WORKTREE_REMADE = sentence(
    "runner.worktree_remade", "The worktree had been removed, and was made again from the task's branch."
)
RUNNING_SETUP = sentence("runner.running_setup", "Running the workspace's set-up command in the new worktree.")
