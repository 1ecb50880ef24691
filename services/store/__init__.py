"""Decisions and the sums learnt from them."""
