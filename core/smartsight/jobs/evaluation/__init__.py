"""Measuring a model on labelled questions, and fitting its confidence to them."""
