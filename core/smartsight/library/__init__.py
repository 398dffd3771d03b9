"""A library of videos: its store, searching it, and answers that cite it."""
