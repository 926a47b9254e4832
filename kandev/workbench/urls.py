from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.urls import include, path
from django.views.generic import RedirectView
from django.views.i18n import JavaScriptCatalog

from kandev.workbench.inbox.api import InboxView
from kandev.workbench.views import (
    access,
    account,
    agents,
    board,
    changes,
    composer,
    conversation,
    editor,
    first_run,
    inbox,
    people,
    saved_prompts,
    search,
    tasks,
    usage,
    workspaces,
)
from kandev_workflow.views import task_start

task = [
    path("history", board.history, name="task-history"),
    path("changes", changes.page, name="task-changes"),
    path("changes/panel", changes.panel, name="task-changes-panel"),
    path("changes/step", changes.step, name="task-step"),
    path("changes/files", changes.files, name="task-changes-files"),
    path("changes/file", changes.patch),
    path("changes/image", changes.image, name="task-changes-image"),
    path("changes/resolve", changes.resolve),
    path("changes/restore", changes.restore),
    path("header", tasks.header, name="task-header"),
    path("list", tasks.task_list, name="task-list"),
    path("edit", tasks.edit, name="task-edit"),
    path("new-session", task_start.start_session, name="task-start-session"),
    path("hand-over", tasks.hand_over, name="task-hand-over"),
    path("make-current", tasks.make_current, name="task-make-current"),
    path("stop/<id:session_id>/<id:incarnation>/<int:generation>", tasks.stop, name="task-stop"),
    path("ssh-host", editor.choose_host, name="task-ssh-host"),
    path("usage", usage.of_task, name="task-usage"),
    path("unarchive", tasks.unarchive, name="task-unarchive"),
]

messages = [
    path("messages", conversation.messages, name="conversation"),
    path("messages/<int:message_id>", conversation.unfolded),
    path("messages/<int:message_id>/text", conversation.whole_text, name="message-text"),
    path("prompts", composer.own_prompts, name="own-prompts"),
    path("progress", composer.progress, name="turn-progress"),
]

settings = [
    path("account", account.account, name="settings-account"),
    path("language", account.language, name="settings-language"),
    path("prompts", saved_prompts.overview, name="settings-prompts"),
    path("prompts/new", saved_prompts.edit, name="settings-prompt-add"),
    path("prompts/<id:prompt_id>", saved_prompts.edit, name="settings-prompt"),
    path("prompts/<id:prompt_id>/delete", saved_prompts.delete, name="settings-prompt-delete"),
    path("tokens", account.tokens, name="settings-tokens"),
    path("tokens/<int:token_id>/revoke", account.revoke, name="settings-token-revoke"),
    path("agents", agents.agents, name="settings-agents"),
    path("agents/new", agents.edit, name="settings-agent-add"),
    path("agents/<id:agent_id>", agents.edit, name="settings-agent"),
    path("agents/<id:agent_id>/test", agents.test, name="settings-agent-test"),
    path("agents/<id:agent_id>/delete", agents.delete, name="settings-agent-delete"),
    path("agents/<id:agent_id>/usage", usage.of_agent, name="settings-agent-usage"),
    path("workspaces", workspaces.workspaces, name="settings-workspaces"),
    path("workspaces/new", workspaces.add, name="settings-workspace-add"),
    path("env-files", workspaces.env_files, name="settings-env-files"),
    path("workspaces/<id:workspace_id>", workspaces.edit, name="settings-workspace"),
    path("people", people.people, name="settings-people"),
    path("people/new", people.add, name="settings-person-add"),
    path("people/<int:user_id>", people.edit, name="settings-person"),
]

urlpatterns = [
    path("board", board.last_board),
    path("workspaces/<id:workspace_id>", board.page, name="board"),
    path("workspaces/<id:workspace_id>/columns", board.columns, name="board-columns"),
    path("workspaces/<id:workspace_id>/archived", board.archived, name="archived-tasks"),
    path("", inbox.page, name="home"),
    path("inbox/rows", inbox.rows, name="inbox-rows"),
    path("inbox/archive", inbox.archive),
    path("inbox/tasks/<id:task_id>", inbox.detail),
    path("inbox/tasks/<id:task_id>/diff", inbox.diff),
    path("api/inbox", InboxView.as_view()),
    path("search", search.page, name="search"),
    path("search/options", search.options, name="search-options"),
    path("catalog.js", login_not_required(JavaScriptCatalog.as_view()), name="script-catalog"),
    path("favicon.ico", login_not_required(RedirectView.as_view(url="/static/workbench/logo.svg"))),
    path("sign-in", LoginView.as_view(template_name="workbench/sign_in.html"), name="sign-in"),
    path("sign-out", access.sign_out, name="sign-out"),
    path("signed-in", access.still_signed_in),
    path("setup/folder", first_run.folder, name="first-folder"),
    path("setup/agent/<id:workspace_id>", first_run.agent, name="first-agent"),
    path("setup/<id:secret>", first_run.account),
    path("tasks/new", task_start.new, name="task-new"),
    path("tasks/<id:task_id>", tasks.page, name="task"),
    path("tasks/<id:task_id>/", include(task)),
    path("conversations/<id:session_id>/<id:incarnation>/", include(messages)),
    path("settings", account.first_tab, name="settings"),
    path("settings/", include(settings)),
]
