"""Loading a stock Hugging Face model, and laying out a conversation for it."""
