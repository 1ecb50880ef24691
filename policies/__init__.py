"""Actions, profiles, reward, and the policies that choose."""
