"""Labelled questions, and what is measured and trained on them."""
