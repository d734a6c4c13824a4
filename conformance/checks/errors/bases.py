"""Names where PyTorch promises a refusal, for the checks of more than one level."""

DIMS = "PyTorch's test_dim_offbounds, which every device that runs its tests must pass"
OPERANDS = "the documentation of broadcasting, and of torch.device"
