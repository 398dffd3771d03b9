"""Many questions, resumable."""
