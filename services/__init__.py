"""The work and its I/O."""
