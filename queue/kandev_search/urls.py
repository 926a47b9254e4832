from django.urls import path

from kandev_search import api

urlpatterns = [path("api/search", api.SearchView.as_view())]
