"""Telling the voices within one track apart."""
