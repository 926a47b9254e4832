"""The REST routes. docs/routing-api.md describes them."""
