from django import template

from kandev_reviews.requests import has_worktree
from kandev_reviews.verdicts import opinion_of

register = template.Library()
register.filter("can_be_reviewed", has_worktree)
register.simple_tag(opinion_of)
