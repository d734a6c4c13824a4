"""The checks of torch.distributed: collectives, send and receive, DDP and FSDP."""
