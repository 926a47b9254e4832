from django import template

from kandev.core.outages import disk_is_full
from kandev.server.takeover import is_suspended

register = template.Library()
register.simple_tag(disk_is_full)
register.simple_tag(is_suspended)
