"""What a model is made of, and the forms in which it is stored."""
