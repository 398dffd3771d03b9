"""What a video holds by time: its shots, speech and screen text, and how they are searched."""
