"""What the routes call: one module for each thing that a user can ask for."""
