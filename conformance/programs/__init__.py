"""Generates short PyTorch programs, judges them under torch.compile, and shrinks their failures."""
