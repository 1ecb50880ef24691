"""Measurements behind the figures in the manual."""
