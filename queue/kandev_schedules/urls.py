from django.urls import path

from kandev_schedules import api, views

urlpatterns = [
    path("schedules/runs", views.preview, name="schedule-runs"),
    path("workspaces/<id:workspace_id>/schedules", views.overview, name="schedules"),
    path("workspaces/<id:workspace_id>/schedules/new", views.add, name="schedule-add"),
    path("workspaces/<id:workspace_id>/schedules/<id:schedule_id>", views.edit, name="schedule"),
    path("workspaces/<id:workspace_id>/schedules/<id:schedule_id>/delete", views.delete, name="schedule-delete"),
    path("api/workspaces/<id:workspace_id>/schedules", api.SchedulesView.as_view()),
    path("api/workspaces/<id:workspace_id>/schedules/<id:schedule_id>", api.ScheduleView.as_view()),
]
