"""One prefill, and many candidates that read it."""
