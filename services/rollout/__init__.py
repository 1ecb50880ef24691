"""Changing the policy in force: estimates from the log, shadows, canaries and promotion."""
