"""Where tensors lie, for layers that share memory and for graphs that have captured addresses."""

import torch
from torch import Tensor


def copy_to(target: Tensor | None, tensor: Tensor) -> Tensor:
    """Returns a copy of a tensor, which is ``target`` if that is of the same kind."""
    kind = tensor.shape, tensor.dtype, tensor.device
    if target is None or (target.shape, target.dtype, target.device) != kind:
        return tensor.clone()
    with torch.inference_mode(target.is_inference()):
        return target.copy_(tensor)


def lies_in(part: Tensor | None, whole: Tensor | None) -> bool:
    if part is None or whole is None or part.device != whole.device:
        return False
    return whole.data_ptr() <= part.data_ptr() < whole.data_ptr() + whole.nbytes


def with_own_storage(tensor: Tensor) -> Tensor:
    """Returns the same memory, but not as a view, which serializers refuse or save whole."""
    if type(tensor) is not Tensor or tensor.is_meta or not tensor.is_contiguous():
        return tensor
    storage, start = tensor.untyped_storage(), int(tensor.storage_offset()) * tensor.itemsize
    if storage.nbytes() == tensor.nbytes:
        return tensor
    part = tensor.new_empty(0, dtype=torch.uint8).set_(storage[start : start + tensor.nbytes])
    return part.view(tensor.dtype).view(tensor.shape)
