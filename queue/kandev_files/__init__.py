"""The Files tab and its API: reading, finding and editing the files in a task's folder."""
