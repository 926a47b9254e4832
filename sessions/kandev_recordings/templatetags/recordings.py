from django import template

from kandev_sessions import exports

register = template.Library()
register.filter(exports.heading)


@register.filter
def clock(seconds: float) -> str:
    """Format seconds as a player does: 4:05, or 1:04:05."""
    return exports.clock(seconds).removeprefix("00:").removeprefix("0")
