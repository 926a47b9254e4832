"""What this app says that may be stored in a notice."""

from kandev.core.stored_text import sentence

COMMITTED_TO_PUSH = sentence("forges.committed_to_push", "The task's files were committed, to be pushed.")

# Calls

NO_FORGE = sentence("forges.no_forge", "The workspace has no forge. An admin can name one under Edit steps.")
BAD_TOKEN = sentence(
    "forges.bad_token", "%s does not accept the token. An admin can paste a new one under Edit steps, Forge."
)
AWAY = sentence("forges.away", "%s does not answer. Kandev keeps trying.")
LIMIT_REACHED = sentence("forges.limit_reached", "The rate limit of %s is used up. Kandev goes on when it resets.")
UNREADABLE = sentence("forges.unreadable", "%s gave no answer that could be read.")
LIST_TOO_LONG = sentence("forges.list_too_long", "%s has a list that is too long to read.")
DENIED = sentence(
    "forges.denied", "%(url)s answered %(number)d. Check the forge's address, and that its token may use it."
)
REFUSED = sentence("forges.refused", "The forge refused: %s")

# Pushes

PUSH_REJECTED = sentence(
    "forges.push_rejected", "The branch on %s has commits that the task lacks. Press Update from base, then push again."
)
ON_ITS_WAY = sentence("forges.on_its_way", "The pull request may be on its way. Try again in a minute.")
BRANCH_REBUILT = sentence(
    "forges.branch_rebuilt", "The task's work was put in one new commit, so that a push holds nothing else."
)
BASE_LEFT_OUT = sentence(
    "forges.base_left_out", "These commits of %(base)s are not on %(remote)s, so the task's files no longer have them:"
)
NEEDS_LOCAL_BASE = sentence(
    "forges.needs_local_base",
    "The task builds on commits of %(base)s that %(remote)s lacks, and a push would publish them. Push %(base)s first.",
)
NO_REMOTE_BASE = sentence("forges.no_remote_base", "%(remote)s has no branch %(base)s. Push that branch first.")
NOTHING_NEW = sentence("forges.nothing_new", "The task has no changes to push.")
HOLDS_SECRET = sentence(
    "forges.holds_secret",
    "The task's work holds one of the keys or tokens that Kandev keeps. Take it out of the files and of each commit "
    "that is not pushed, or ask the agent to, and push again.",
)
FORCE_PUSHED = sentence(
    "forges.force_pushed",
    "A force-push took commits off %s that the task still has. Ask the agent to drop them too. To publish them again, "
    "press Update from base and then Push.",
)
NOT_TESTED = sentence("forges.not_tested", "Only work whose tests have passed is pushed unasked: %s")
WAS_CLOSED = sentence("forges.was_closed", "Its pull request was closed without a merge.")
ONE_WAS_CLOSED = sentence(
    "forges.one_was_closed",
    "Its pull request in %s was closed without a merge. Reopen that, or discard the changes there to finish with the "
    "rest.",
)
NOT_PUSHED = sentence("forges.not_pushed", "It could not be pushed, or its pull request opened.")

# Where a pull request stands

UNCONFIRMED = sentence("forges.unconfirmed", "The forge has not confirmed its pull request.")
NOT_FOLLOWED = sentence("forges.not_followed", "Its pull request could not be followed. Changes says why.")
NOT_LANDED = sentence("forges.not_landed", "Its pull request is merged, but the local base lacks it. Changes says why.")
PULL_TO_FINISH = sentence("forges.pull_to_finish", "It is merged there. Pull %s in the workspace's folder to finish.")
UNPUSHED = sentence("forges.unpushed", "It has work that its pull request lacks.")
MERGED_WITHOUT = sentence("forges.merged_without", "Its pull request was merged without the task's latest work.")
CHECKS_FAILED = sentence("forges.checks_failed", "A check of its pull request failed.")
CHECKS_RUNNING = sentence("forges.checks_running", "The checks of its pull request are running.")
CONFLICTS = sentence("forges.conflicts", "Its pull request conflicts with the base.")
CHANGES_REQUESTED = sentence("forges.changes_requested", "A reviewer has asked for changes.")
HAS_COMMENTS = sentence("forges.has_comments", "Its pull request has comments that the agent has not been given.")
OUT_OF_ROUNDS = sentence(
    "forges.out_of_rounds", "The agent has had all of its rounds on the pull request, and there is more to do."
)
ROUND_DUE = sentence("forges.round_due", "The pull request's feedback is about to go to the agent.")
IN_ROUND = sentence("forges.in_round", "The agent has been given the pull request's feedback.")
AWAITS_REVIEW = sentence("forges.awaits_review", "Its pull request waits for a review and a merge.")
NOT_ON_FORGE = sentence(
    "forges.not_on_forge",
    "The remote of %(name)s is not on %(site)s, and a workspace's pull requests all go to one site. If the repository "
    "is there too, an admin can give its address under Edit steps, Forge. Otherwise push, and open them by hand.",
)
OTHER_SITE = sentence("forges.other_site", "%s is not on the site of the workspace's forge, so it was not asked.")
