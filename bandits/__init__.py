"""Bandit maths on arrays."""
