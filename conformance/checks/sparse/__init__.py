"""The checks of sparse tensors, which compare each call with the same one on dense tensors."""
