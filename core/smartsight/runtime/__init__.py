"""Running a language model on tensors: one prefill, and many sequences that read it.

Shapes are named alike throughout: L layers, H key-value heads, G query heads for each of them,
D the head size, B blocks of M slots, R rows, V the vocabulary and T time steps.
"""
