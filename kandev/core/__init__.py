"""What every app shares. It imports no app."""
