from django.urls import path

from kandev_network import api

urlpatterns = [path("api/tasks/<id:task_id>/network", api.NetworkView.as_view())]
