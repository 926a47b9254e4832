"""Finds our sentences in the notices and pauses that were stored as English alone. No text is changed."""

import re
from functools import cache
from typing import Any

from django.db import migrations, models

# As they were worded when these rows were written. Never reword them here.
ENGLISH = {
    "core.internal_error": "Something went wrong. The server's log has the cause.",
    "core.database_locked": (
        "Another program has locked the database, so this could not be saved. Close it, and try again."
    ),
    "core.disk_full": "The server's disk is full, so this could not be saved. Free some space, and try again.",
    "core.wrong_key": (
        "A saved secret was encrypted with another audio key. Start Kandev with its earlier KANDEV_AUDIO_KEY or "
        "audio.key, or enter the secret again."
    ),
    "execution.npx_failed": "npx could not install the agent. Check its command in Settings with Test.",
    "execution.shared_link": "%s is a link, which a sandbox cannot protect. Move it out of the shared folder.",
    "execution.sandbox_hides_nothing": "A sandbox in %s would hide nothing. Give the workspace another folder.",
    "execution.apparmor_forbids": (
        "The sandbox cannot start on the server (%(cause)s), since AppArmor forbids it. To allow it: %(cure)s"
    ),
    "execution.sandbox_cannot_start": (
        "The sandbox cannot start on the server (%s). It needs bubblewrap 0.8 or later, and user namespaces allowed "
        "for Kandev's user."
    ),
    "execution.no_bubblewrap": (
        "The sandbox needs Linux with bubblewrap. Install it on the server: apt install bubblewrap"
    ),
    "execution.cannot_share": "Cannot share %s. Give the full path of a file or folder on the server.",
    "execution.share_undoes_sandbox": "Sharing %s would undo the sandbox. Share only the files that the agent needs.",
    "execution.share_read_only": (
        "Programs outside the sandbox run what they find in %s, so it can only be shared read-only."
    ),
    "execution.too_many_shares": "At most %d paths can be shared.",
    "forges.committed_to_push": "The task's files were committed, to be pushed.",
    "git.not_installed": "Install git on the server, or turn the workspace's worktrees off in Settings.",
    "git.timed_out": "Git did not finish in ten minutes. Check the repository and its hooks.",
    "git.disk_full": "The disk that holds %s is full. Free some space.",
    "git.git_said": "Git said: %s",
    "git.killed": "“git %(command)s” was ended by signal %(number)d.",
    "git.failed_silently": (
        "“git %(command)s” failed with exit code %(number)d and gave no reason. A hook or a filter may have failed."
    ),
    "git.cannot_write": "Cannot write in %(folder)s: %(cause)s",
    "git.half_changed": (
        "The files in %(folder)s are half changed, and will be put back once this is fixed: %(cause)s"
    ),
    "git.busy": "Another git command is running in %s. Let it finish.",
    "git.submodule_failed": "The submodule %(name)s could not be checked out. %(cause)s",
    "queue.agents_refused": "This session runs commands without asking, so it takes no prompts from agents.",
    "queue.turn_too_long": "The last turn ran longer than the workspace allows.",
    "queue.restored": (
        "This queue was restored from a backup. Its prompts may have run since, so look before you go on."
    ),
    "runner.no_plan_mode": "This agent has no plan mode. Remove the prompt, and queue it without plan mode.",
    "runner.no_modes": "This agent has no modes. In Settings, clear its starting mode “%s”.",
    "runner.no_such_mode": "The agent has no mode “%(mode)s”. In Settings, clear it or choose from: %(modes)s.",
    "runner.no_acp": "The agent does not answer in ACP. Check in Settings that its command starts it in ACP mode.",
    "runner.not_signed_in": (
        "The agent is not signed in (%s). Add its API key to the agent's environment in Settings, or sign in with its"
        " own command as the user that runs Kandev."
    ),
    "runner.unreadable_attachment": (
        "Cannot read the attachment “%(name)s”: %(cause)s. Edit the prompt and attach it again."
    ),
    "runner.model_failed": "The agent's model failed.",
    "runner.no_answer": (
        "The model gave no answer, as when a safety filter blocks it. Reword the prompt and send it again."
    ),
    "runner.checkpoint_timed_out": "Git took too long, so there are none until the agent next starts.",
    "runner.no_checkpoint": "No checkpoint was saved. %s",
    "runner.no_shell": "No shell runs the command, so “%s” was taken as typed. Write it out, or use a script.",
    "runner.cannot_run": (
        "Cannot run “%(command)s”: %(cause)s. Install it, or correct the agent's command in Settings."
    ),
    "runner.message_too_large": "The agent sent a message larger than 32 MiB. Ask it for less output at a time.",
    "runner.output_closed": "The agent closed its output. Check in Settings that its command starts it in ACP mode.",
    "runner.agent_killed": "The agent was ended by a signal (%s). The machine may have run out of memory.",
    "runner.agent_exited": "The agent exited (code %s). Check its command in Settings with Test.",
    "runner.last_output": "Its last output:",
    "runner.output_cut": "This turn's output passed 2,000,000 characters. The rest is left out, but for its end.",
    "worktrees.setup_timed_out": "The set-up command did not finish in 30 minutes.",
    "worktrees.setup_failed": "The set-up command failed with exit code %d.",
    "runner.correct_setup": "Correct it in the workspace's settings, then resume the queue.",
    "runner.then_resume": "%s Then resume the queue.",
    "runner.late_request": "Not allowed, since the turn was over: %s",
    "runner.late_question": "Not answered, since the turn was over: %s",
    "runner.form_not_shown": "Declined, since its form cannot be shown: %s",
    "runner.declined_unattended": "Declined, since this agent works unattended: %s",
    "runner.approved": "Approved automatically: %s",
    "runner.token_limit": "The agent reached its limit of tokens. Ask it to continue.",
    "runner.step_limit": "The agent reached its limit of steps for one turn. Ask it to continue.",
    "runner.prompt_refused": "The agent refused this prompt. Reword it and send it again.",
    "runner.ended_early": "The agent ended this turn before it was done.",
    "runner.context_lost": "The agent could not resume this conversation, so its context was lost.",
    "runner.briefed": "The agent was told about the task, its conversation so far and the changed files.",
    "runner.no_such_model": "The agent does not offer the model “%s”, so it uses its default.",
    "runner.no_such_effort": "The model does not offer the effort “%s”, so it uses its default.",
    "runner.worktree_remade": "The worktree had been removed, and was made again from the task's branch.",
    "runner.running_setup": "Running the workspace's set-up command in the new worktree.",
    "tasks.not_merged": "Its step could not merge it.",
    "workflow.not_tested": "Only work that has passed its tests is merged: %s.",
    "workflow.taken_over": "%(old)s is at its usage limit, so %(new)s has taken over.",
    "workflow.no_agent_for_prompt": (
        "No agent would take this prompt. Start a session first, or move without a prompt."
    ),
    "workflow.prompt_into_shell": (
        "A move into a Shell step cannot carry a prompt, since Shell would run it as a script."
    ),
    "workflow.move_dropped": "A pending move was dropped, so its prompt was not sent:",
    "worktrees.backup_lacks_commits": (
        "The task's work in %(file)s builds on commits that the repository lacks. Fetch them, or move that file away."
        " %(cause)s"
    ),
    "worktrees.gone_on_since_backup": (
        "The task has gone on since the backup. Its files as they were then are on the branch %s."
    ),
    "worktrees.backup_files_left": (
        "The backup's ignored files and work in submodules were not put back. They are in %s."
    ),
    "worktrees.no_worktree": (
        "This task has no worktree. In a git repository, it gets one when an agent first starts on it."
    ),
    "worktrees.worktree_removed": (
        "The task's worktree was removed. The next prompt makes it again from the task's branch."
    ),
    "worktrees.post_checkout_failed": (
        "The worktree is checked out, but the repository's post-checkout hook failed. %s"
    ),
    "worktrees.nothing_copied": "No files could be copied from the workspace's folder. %s",
    "worktrees.nothing_to_copy": "The workspace's folder has no %s to copy.",
    "worktrees.not_ignored": (
        "Not copied, since git does not ignore them on the task's branch and a merge would commit them: %s"
    ),
    "worktrees.link_hidden": (
        "%(file)s is a link to %(path)s, which the sandbox hides. Share it in the workspace's settings."
    ),
    "worktrees.not_copied": "%(file)s could not be copied from the workspace's folder. %(cause)s",
    "worktrees.agent_working": "An agent is working on this task. Wait for it, or stop it.",
    "worktrees.files_held": "The task's files are still being merged or put back. Try again in a moment.",
    "worktrees.waits_for_tasks": "This task waits for other tasks, and gets its folder once they are finished.",
    "worktrees.no_folder": "The folder %s does not exist. Create it, or change the workspace's folder in Settings.",
    "worktrees.no_branch": "The repository has no branch named %s.",
    "worktrees.hook_timed_out": "The repository's %s hook did not finish in ten minutes.",
    "worktrees.hook_refused": "The repository's %s hook refused. Fix what it names, and try again.",
    "worktrees.hook_in_sandbox": "It ran in the sandbox, so share any program or file that it misses.",
    "worktrees.no_base": (
        "The task began while the workspace's folder was on no branch, so it has none to merge into. Commit in "
        "%(folder)s and merge %(branch)s by hand."
    ),
    "worktrees.base_gone": "The branch %(base)s is gone. Commit in %(folder)s and merge %(branch)s by hand.",
    "worktrees.merge_unfinished": (
        "A merge or rebase is unfinished in the task's worktree. Ask the agent to finish it."
    ),
    "worktrees.unborn_branch": "The task's worktree is on a branch that has no commit. Ask the agent to switch back.",
    "worktrees.submodule_absent": (
        "%s is a submodule that is not checked out, so files in it cannot be merged. Move them out of it."
    ),
    "worktrees.nested_repository": (
        "%s is a git repository with work that exists nowhere else. Commit and push it there. If it is no submodule, "
        "remove its .git to merge its files."
    ),
    "worktrees.would_be_unencrypted": (
        "%s would be committed unencrypted. Run git-crypt unlock in the workspace's folder."
    ),
    "worktrees.changes_moved": "The task's files have changed since you looked. Review them again.",
    "worktrees.hook_changed_files": (
        "The repository's pre-commit hook changed files, and they were committed. Review them."
    ),
    "worktrees.base_moved": "%s was changed during the merge. Try again.",
    "worktrees.nothing_to_merge": "There is nothing to merge: %s has all of this task's work.",
    "worktrees.git_too_old": "Merging into a branch that has moved on needs git 2.38 or later on the server.",
    "worktrees.conflicts": (
        "The task conflicts with %(base)s in %(files)s. Have its agent merge %(base)s and resolve that."
    ),
    "worktrees.base_uncommitted": (
        "The checkout of %(base)s has uncommitted changes to %(files)s. Commit or stash them, then merge."
    ),
    "worktrees.merge_completed": "The server stopped during the merge into %s, which is now complete.",
    "worktrees.merge_abandoned": "The server stopped during the merge into %s. Nothing was merged, so merge again.",
    "worktrees.copied_folder": (
        "This task's folder is a copy of %s, which git still uses. Move that one away, and try again."
    ),
    "worktrees.remote_timed_out": (
        "%(remote)s did not answer in %(number)d seconds. Check the network and git's credentials."
    ),
    "worktrees.no_remote": "The repository has no remote. Add one named origin in the workspace's folder.",
    "worktrees.bad_remote_setting": "Git's setting %s names no remote. Correct it in the workspace's folder.",
    "worktrees.repository_busy": "Another task is still writing to this repository. Try again in a moment.",
    "worktrees.cannot_write_worktrees": "Cannot write to the folder for worktrees, KANDEV_WORKTREES: %s",
    "worktrees.hidden_file_to_copy": (
        "The sandbox hides %s. Name what is needed under “Files to copy” in the workspace's settings."
    ),
    "worktrees.hidden_path_to_share": (
        "The sandbox hides %s. If the command needs it, share it in the workspace's settings."
    ),
    "worktrees.updated": "The task was updated from %s.",
    "worktrees.branch_stays": "The branch stays where it is, since its commits were pushed or merged.",
    "worktrees.repositories_left": "These repositories came or went since, and were left so: %s",
    "worktrees.not_a_file": "%s is a repository, and not a file. Ask the agent to change it back.",
    "worktrees.discarded": "The changes to %s were discarded.",
    "worktrees.checkpoint_lost": "Git no longer has this checkpoint in %s.",
    "worktrees.undo_undone": "An undo was taken back, so the files are as they were before it.",
    "worktrees.discard_undone": "A discard was taken back, so the files are as they were before it.",
    "worktrees.update_undone": "An update from the base was taken back, so the files are as they were before it.",
    "worktrees.turn_undone": "The files were put back as they were before turn %(number)s, “%(prompt)s”.",
    "worktrees.files_put_back": "The files were put back as they were at an earlier point.",
    "worktrees.half_changed": (
        "The files in %(folder)s are half changed, and will be put back once this is fixed: %(cause)s"
    ),
    "worktrees.restore_abandoned": "The server stopped while files were being put back, so that was taken back.",
    "worktrees.would_overwrite": "This would overwrite %s, which no checkpoint can hold. Move it away first.",
    "worktrees.cannot_save_files": "Cannot save or put back the files in %(folder)s: %(cause)s",
    "worktrees.left_sandbox": (
        "The task has left its sandbox. Some of its commits may be only in %(folder)s. %(cause)s"
    ),
    "worktrees.git_folder_is_link": "%s is a link, which a sandbox cannot protect. Turn worktrees on.",
    "worktrees.no_commit": "Git gave no commit for the task's work. Ask the agent to repair its repository.",
    "worktrees.changes_includes": (
        "The task changes %(file)s, which lets files into the sandbox. Review it, and merge %(branch)s by hand."
    ),
    "worktrees.changes_git_files": (
        "The task changes %(file)s, which git runs or obeys outside the sandbox. Review it, and merge %(branch)s by "
        "hand."
    ),
    "worktrees.commit_unencrypted": (
        "A commit of this task holds %s unencrypted. Ask the agent to make its commits again."
    ),
    "worktrees.filter_failed": (
        "The repository's filter “%(name)s” cannot run in the sandbox. Put its program on the server's PATH, or share"
        " what it needs in the workspace's settings. %(cause)s"
    ),
    "worktrees.tests_passed": "Tests passed",
    "worktrees.tests_failed": "Tests failed",
    "worktrees.changed_since_test": "Changed since the test",
    "worktrees.never_tested": "Never tested",
}
PLACEHOLDER = re.compile(r"%(?:\((\w+)\))?([sd])")
# In these, the lone value may be another sentence. So may any value named "cause".
QUOTING = {
    "runner.no_checkpoint",
    "runner.then_resume",
    "workflow.not_tested",
    "worktrees.nothing_copied",
    "worktrees.post_checkout_failed",
}
# What follows the first line is a program's output or a prompt, but for these.
LAST_OUTPUT, DISK_FULL = ENGLISH["runner.last_output"], "The disk that holds "
MOST_SENTENCES = 6
BATCH = 500


@cache
def patterns() -> list[tuple[str, re.Pattern[str], list[tuple[str | None, str]]]]:
    """Each value ends at the first place that fits, so no line is tried in more than linear time."""
    found = []
    for code, english in sorted(ENGLISH.items(), key=lambda pair: (pair[0] != "runner.then_resume", -len(pair[1]))):
        first, *rest = PLACEHOLDER.split(english)
        names, kinds, words = rest[::3], rest[1::3], rest[2::3]
        end = r"(?= |\Z)" if english.endswith((".", ":")) else r"\Z"
        pattern = re.escape(first) + ("" if names else end)
        for place, (kind, after) in enumerate(zip(kinds, words, strict=True), 1):
            value = "0|-?[1-9][0-9]{0,17}" if kind == "d" else ".*?"
            pattern += f"(?>({value}){re.escape(after)}{end if place == len(names) else ''})"
        found.append((code, re.compile(pattern), list(zip(names, kinds, strict=True))))
    return found


def parts_of_line(line: str, most: int = MOST_SENTENCES) -> list[Any]:
    for code, pattern, placeholders in patterns() if most and line else ():
        if match := pattern.match(line):
            values = {}
            for (name, kind), value in zip(placeholders, match.groups(), strict=True):
                may_quote = name == "cause" or code in QUOTING
                values[name or ""] = int(value) if kind == "d" else parts_of_line(value, most - 1 if may_quote else 0)
            sentence, rest = {"code": code, "values": values} if values else {"code": code}, line[match.end() :]
            return [sentence, " ", *parts_of_line(rest[1:], most - 1)] if rest else [sentence]
    return [line] if line else []


def parts_of(text: str) -> list[Any] | None:
    first, newline, rest = text.partition("\n")
    parts, rest = parts_of_line(first), newline + rest
    before, _, last = rest.rpartition("\n")
    if rest.startswith(f"\n\n{LAST_OUTPUT}\n"):
        parts += ["\n\n", {"code": "runner.last_output"}, rest[2 + len(LAST_OUTPUT) :]]
    elif last.startswith(DISK_FULL):
        parts += [f"{before}\n", *parts_of_line(last)]
    elif rest:
        parts.append(rest)
    return parts if any(isinstance(part, dict) for part in parts) else None


def write_parts(rows: Any, column: str) -> None:
    keys = list(rows.values_list("pk", flat=True))
    for start in range(0, len(keys), BATCH):
        texts = rows.model.objects.filter(pk__in=keys[start : start + BATCH]).values_list("pk", column)
        coded = [rows.model(pk=pk, **{f"{column}_parts": parts}) for pk, text in texts if (parts := parts_of(text))]
        rows.model.objects.bulk_update(coded, [f"{column}_parts"])


def write_codes(apps: Any, schema_editor: Any) -> None:
    write_parts(apps.get_model("kandev_sessions", "Message").objects.filter(kind="notice"), "text")
    write_parts(apps.get_model("kandev_queue", "QueueState").objects.exclude(paused_detail=""), "paused_detail")


class Migration(migrations.Migration):
    dependencies = [("kandev_queue", "0008_deleted_cost"), ("kandev_sessions", "0006_message_text_parts")]

    operations = [
        migrations.AddField("queuestate", "paused_detail_parts", models.JSONField(null=True)),
        migrations.RunPython(write_codes, migrations.RunPython.noop),
    ]
