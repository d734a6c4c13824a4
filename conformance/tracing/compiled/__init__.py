"""Judges the graphs that torch.compile makes in traced code, and narrows the wrong ones down."""
