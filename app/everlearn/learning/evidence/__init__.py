"""What a model knows about itself, from rows that its weights were never trained on."""
