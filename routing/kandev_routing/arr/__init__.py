"""Radarr and Sonarr. Nothing here reads or writes the database."""
