from django.urls import path

from kandev_forges import api, views

urlpatterns = [
    path("workspaces/<id:workspace_id>/forge", views.edit, name="forge"),
    path("api/tasks/<id:task_id>/base", api.BaseView.as_view()),
    path("api/tasks/<id:task_id>/update-from-base", api.UpdateView.as_view()),
    path("api/tasks/<id:task_id>/push", api.PushView.as_view()),
    path("api/tasks/<id:task_id>/pull-request", api.PullRequestView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/refresh", api.RefreshView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/prompt", api.NotePromptView.as_view()),
    path("api/workspaces/<id:workspace_id>/forge", api.ForgeView.as_view()),
    path("api/workspaces/<id:workspace_id>/issue", api.IssueView.as_view()),
]
