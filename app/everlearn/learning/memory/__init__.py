"""The bounded replay memory: what it keeps, what it replays, and what it retires."""
