"""Accuracy beside the peers, and what each mechanism of the learner is worth."""
