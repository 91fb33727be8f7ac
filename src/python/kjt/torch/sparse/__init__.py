"""Sparse tensors, under TorchRec's module names."""
