"""Takes a linear layer from bf16 to NVFP4, and runs it on any GPU from Ampere up."""

import torch
from torch import Tensor, nn

import flashinfer_gemm

# The largest e4m3 block scale times the largest e2m1 value.
NVFP4_RANGE = 448 * 6


def global_scale(x: Tensor) -> Tensor:
    """Returns the factor that stretches a tensor over all that NVFP4 can hold."""
    largest = x.abs().amax() if x.numel() else x.new_ones(())
    return NVFP4_RANGE / largest.float().clamp(min=1e-12)


class Nvfp4Linear(nn.Module):
    """An ``nn.Linear`` whose weight takes 4.5 bits a value, and that quantizes its input too."""

    values: Tensor
    scales: Tensor
    weight_scale_bits: Tensor

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        weight_scale = global_scale(weight)
        values, scales = flashinfer_gemm.nvfp4_quantize(weight, weight_scale)
        # `.half()` casts every float buffer, and this number is often too large for fp16.
        self.register_buffer("weight_scale_bits", weight_scale.view(torch.int32))
        self.register_buffer("values", values)
        self.register_buffer("scales", scales)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        input_scale = global_scale(x)
        values, scales = flashinfer_gemm.nvfp4_quantize(x.reshape(-1, x.shape[-1]), input_scale)
        alpha = 1 / (input_scale * self.weight_scale_bits.view(torch.float32))
        dtype = torch.bfloat16 if x.dtype == torch.float32 else x.dtype  # A GEMM writes 16 bits.
        y = flashinfer_gemm.mm_fp4(values, self.values.T, scales, self.scales.T, alpha, dtype)
        y = y.view(*x.shape[:-1], len(self.values)).to(x.dtype)
        return y if self.bias is None else y + self.bias


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    layer = nn.Linear(4096, 11008, device="cuda", dtype=torch.bfloat16)
    quantized = Nvfp4Linear(layer)
    x = torch.randn(2, 8, 4096, device="cuda", dtype=torch.bfloat16)

    expected, actual = layer(x).float(), quantized(x).float()
    size = sum(buffer.nbytes for buffer in quantized.buffers())
    print(f"weight: {layer.weight.nbytes / 1e6:.1f} MB in bf16, {size / 1e6:.1f} MB in NVFP4")
    print(f"relative error of the output: {(actual - expected).norm() / expected.norm():.3f}")


if __name__ == "__main__":
    main()
