"""Live models and their trainer: the only code that knows both learning and the store."""
