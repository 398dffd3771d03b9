"""Live video: reading a stream, and cutting it into windows as it comes."""
