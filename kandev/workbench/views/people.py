from django.contrib import messages
from django.contrib.auth.models import Permission
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext as _

from kandev.accounts.changes import CLASSIFY, set_password, set_rights
from kandev.accounts.models import User
from kandev.accounts.people import create_account
from kandev.core.accounts import admins_only, signed_in
from kandev.core.idempotency import once
from kandev.workbench.forms.people import NewPersonForm, PersonForm


@admins_only
def people(request: HttpRequest) -> HttpResponse:
    classifies = Exists(Permission.objects.filter(user=OuterRef("pk"), **CLASSIFY))
    everybody = (
        User.objects.annotate(classifies=classifies).prefetch_related("workspaces").order_by("-is_active", "username")
    )
    return render(request, "workbench/settings/people.html", {"people": everybody})


@admins_only
@once
def add(request: HttpRequest) -> HttpResponse:
    form = NewPersonForm(request.POST or None)
    if form.is_valid():
        data = form.cleaned_data
        try:
            with transaction.atomic():
                person = create_account(data["username"], data["password"], admin=data["admin"])
                set_rights(person, active=True, admin=data["admin"], classifies=data["classifies"])
        except ValidationError as error:
            # Another admin has just taken the name.
            form.add_error("username", error.messages[0])
        else:
            text = _("%(name)s can sign in now. To let them run agents, add them to a workspace.")
            messages.success(request, text % {"name": person})
            return redirect("settings-people")
    return render(request, "workbench/settings/person.html", {"form": form, "heading": _("Add a person")})


@admins_only
def edit(request: HttpRequest, user_id: int) -> HttpResponse:
    person = get_object_or_404(User, pk=user_id)
    form = PersonForm(request.POST or None, person, signed_in(request))
    if form.is_valid():
        if password := form.cleaned_data.pop("password", ""):
            set_password(person, password)
        set_rights(person, **form.cleaned_data)
        messages.success(request, _("Saved."))
        return redirect("settings-people")
    return render(request, "workbench/settings/person.html", {"form": form, "heading": person.username})
