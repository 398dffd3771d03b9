"""How far to trust an answer, and what to do about it."""
