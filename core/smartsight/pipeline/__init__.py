"""A question's way through the engine. Start with `ask.py`, which calls the rest in order."""
