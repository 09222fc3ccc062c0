"""The product of tokens and a quantized weight."""

from torch import Tensor

from flashinfer_gemm.nn import formats
from flashinfer_gemm.nn.weight import QuantizedWeight


def linear(x: Tensor, weight: QuantizedWeight, bias: Tensor | None = None) -> Tensor:
    """Computes ``x @ weight.T + bias`` for ``x`` of ``[..., K]``, in the dtype of ``x``."""
    n, k = weight.shape
    if x.shape[-1:] != (k,):
        raise ValueError(f"x must have the shape [..., {k}], not {list(x.shape)}")
    rows = x.detach().reshape(-1, k).float()
    if weight.tokens != "16bit" and weight.quantize_tokens == "always" and len(rows):
        rows = formats.round_tokens(rows, weight.tokens, weight.token_scale)
    result = rows @ weight.dequantize().T
    if bias is not None:
        result += bias.detach()
    return result.to(x.dtype).view(*x.shape[:-1], n)
