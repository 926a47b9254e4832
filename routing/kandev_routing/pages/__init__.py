"""The pages under /routing."""
