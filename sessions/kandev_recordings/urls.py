from django.urls import path

from kandev_recordings import api
from kandev_recordings.display import views

urlpatterns = [
    path("api/sessions/import", api.Import.as_view()),
    path("api/sessions/<id:session_id>/audio", api.MixedAudio.as_view(), name="session-audio"),
    path("api/sessions/<id:session_id>/close", api.Close.as_view()),
    path("api/sessions/<id:session_id>/requeue", api.Requeue.as_view()),
    path("api/sessions/<id:session_id>/shares", api.Shares.as_view()),
    path("api/sessions/<id:session_id>/status", api.Status.as_view()),
    path("api/sessions/<id:session_id>/tracks/<id:speaker_id>", api.TrackDetail.as_view(), name="track"),
    path("api/sessions/<id:session_id>/tracks/<id:speaker_id>/audio", api.TrackAudio.as_view(), name="track-audio"),
    path("api/sessions/<id:session_id>/tracks/<id:speaker_id>/merge", api.Merge.as_view()),
    path("api/sessions/<id:session_id>/tracks/<id:speaker_id>/voices", api.TrackVoices.as_view()),
    path("api/sessions/<id:session_id>/tracks/<id:speaker_id>/waveform", api.Waveform.as_view()),
    path("api/sessions/<id:session_id>/sentences", api.Sentences.as_view()),
    path("api/sessions/<id:session_id>/sentences/<int:sentence_id>", api.Sentence.as_view()),
    path("api/sessions/<id:session_id>/date", api.Date.as_view()),
    path("api/uploads", api.Uploads.as_view()),
    path("api/uploads/<id:upload_id>", api.UploadDetail.as_view()),
    path("sessions", views.session_list, name="sessions"),
    path("meetings", views.meeting_list, name="meetings"),
    path("recordings/new", views.new_recording, name="recording-new"),
    path("sessions/<id:session_id>", views.session_page, name="session"),
]
