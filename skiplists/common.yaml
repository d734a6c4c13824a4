# Confirmed defects that every backend inherits from stock PyTorch.
schema: 1
entries: []
