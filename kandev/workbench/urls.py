from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.urls import path
from django.views.generic import TemplateView
from django.views.i18n import JavaScriptCatalog

from kandev.workbench.views import access

urlpatterns = [
    path("", TemplateView.as_view(template_name="base.html"), name="home"),
    path("catalog.js", login_not_required(JavaScriptCatalog.as_view()), name="script-catalog"),
    path("sign-in", LoginView.as_view(template_name="workbench/sign_in.html"), name="sign-in"),
    path("sign-out", access.sign_out, name="sign-out"),
]
