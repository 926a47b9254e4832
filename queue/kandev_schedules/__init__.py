"""Creates tasks at set times."""
