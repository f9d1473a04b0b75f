"""Measurements for the docs. Run them from the top of the checkout, one at a time."""
