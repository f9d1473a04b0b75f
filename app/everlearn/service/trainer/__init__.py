"""The server's side of training: it feeds the journal to workers, and saves what they make."""
