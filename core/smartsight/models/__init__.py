"""Loading Hugging Face models, and laying out a conversation for them."""
