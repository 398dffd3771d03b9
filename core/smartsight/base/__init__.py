"""Plumbing that knows nothing of videos or models."""
