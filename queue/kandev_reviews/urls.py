from django.urls import path

from kandev_reviews import api, views

urlpatterns = [
    path("tasks/<id:task_id>/review-with", views.review_with, name="task-review-with"),
    path("api/tasks/<id:task_id>/reviews", api.ReviewsView.as_view()),
]
