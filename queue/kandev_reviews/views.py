from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from kandev.core.accounts import signed_in
from kandev.core.forms import refusals_on
from kandev_reviews.forms import ReviewForm
from kandev_reviews.requests import ask_for_review
from kandev_tasks.access import task_for


def review_with(request: HttpRequest, task_id: str) -> HttpResponse:
    task = task_for(request, task_id)
    form = ReviewForm(request.POST or None, task)
    if form.is_valid():
        with refusals_on(form):
            ask_for_review(task.pk, signed_in(request), **form.cleaned_data)
            return redirect(reverse("task", args=[task.pk], fragment="changes"))
    return render(request, "reviews/ask.html", {"task": task, "form": form})
