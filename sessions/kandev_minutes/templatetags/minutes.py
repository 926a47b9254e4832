from django import template

from kandev_minutes.display import reading_of

register = template.Library()
register.simple_tag(reading_of, name="minutes_of")
