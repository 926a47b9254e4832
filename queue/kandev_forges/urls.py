from django.urls import path

from kandev_forges import api, pull_request_api, views

urlpatterns = [
    path("workspaces/<id:workspace_id>/forge", views.edit, name="forge"),
    path("api/tasks/<id:task_id>/base", pull_request_api.BaseView.as_view()),
    path("api/tasks/<id:task_id>/update-from-base", pull_request_api.UpdateView.as_view()),
    path("api/tasks/<id:task_id>/push", pull_request_api.PushView.as_view()),
    path("api/tasks/<id:task_id>/pull-request", pull_request_api.PullRequestView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/description", pull_request_api.DescriptionView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/refresh", pull_request_api.RefreshView.as_view()),
    path("api/tasks/<id:task_id>/pull-request/prompt", pull_request_api.NotePromptView.as_view()),
    path("api/workspaces/<id:workspace_id>/forge", api.ForgeView.as_view()),
    path("api/workspaces/<id:workspace_id>/issue", api.IssueView.as_view()),
    path("api/workspaces/<id:workspace_id>/issues", api.IssuesView.as_view()),
]
