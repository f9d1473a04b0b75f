"""The background work: thread, schedule, working copy, and what each entry does."""
