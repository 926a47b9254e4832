"""Features that join meetings to tasks: passages and action items as prompts, and dictation."""
