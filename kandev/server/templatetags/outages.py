from django import template

from kandev.core.outages import disk_is_full

register = template.Library()
register.simple_tag(disk_is_full)
