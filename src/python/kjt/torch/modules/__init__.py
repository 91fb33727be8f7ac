"""Modules, under TorchRec's module names."""
