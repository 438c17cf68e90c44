"""A back end for `torch.compile`. This is the only part of looptc that imports PyTorch."""

from looptc.torch.compiler import Backend

backend = Backend()

__all__ = ["Backend", "backend"]
