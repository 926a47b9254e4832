"""How audio becomes words."""
