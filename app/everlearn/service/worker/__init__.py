"""What runs in a worker process. It has the models' states, and no database."""
