"""PyTorch's operators as the installed torch lists them, and their answers on the host."""
