"""PyTorch tensors as arrays, without importing PyTorch."""

from typing import Any


def from_torch(values: Any) -> Any:
    """Return a tensor, or a list of them, in a form that NumPy takes; anything else as it is."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return list(map(from_torch, values))
    if not hasattr(values, "detach"):
        return values
    tensor = values.detach().cpu().to_dense()
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16.
    return (tensor.float() if narrow else tensor).numpy()
