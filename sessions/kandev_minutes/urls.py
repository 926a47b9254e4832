from django.urls import path

from kandev_minutes import api, views

urlpatterns = [
    path("api/sessions/<id:session_id>/minutes", api.MinutesDetail.as_view(), name="minutes"),
    path("api/sessions/<id:session_id>/minutes/stop", api.Stop.as_view()),
    path("api/sessions/<id:session_id>/minutes/export", api.Export.as_view()),
    path("api/sessions/<id:session_id>/minutes/items", api.Items.as_view()),
    path("api/sessions/<id:session_id>/minutes/items/<int:item_id>", api.ItemDetail.as_view()),
    path("settings/minutes", views.edit_writer, name="settings-minutes"),
    path("settings/minutes/remove", views.remove_writer, name="settings-minutes-remove"),
]
