"""Takes a model from bf16 to NVFP4, saves it, and loads it again without a 16-bit copy."""

import tempfile

import torch
from torch import nn

from flashinfer_gemm import quantize_model


def make_model(width: int) -> nn.Sequential:
    layers = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    return nn.Sequential(*layers).to(torch.bfloat16)


def megabytes(model: nn.Module) -> float:
    return sum(tensor.nbytes for tensor in model.state_dict().values()) / 1e6


@torch.no_grad()
def main(width: int = 2048) -> None:
    # Without a GPU everything works too, in plain PyTorch and slowly.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    model = make_model(width).to(device)
    x = torch.randn(2, 8, width, device=device, dtype=torch.bfloat16)
    expected, size = model(x).float(), megabytes(model)

    quantize_model(model, "nvfp4")
    error = (model(x) - expected).norm() / expected.norm()
    print(model[0].weight)
    print(f"size: {size:.1f} MB in bf16, {megabytes(model):.1f} MB in NVFP4")
    print(f"relative error of the output: {error:.3f}")

    with torch.device("meta"):  # The layers take no memory until they are loaded.
        loaded = quantize_model(make_model(width), "nvfp4")
    with tempfile.NamedTemporaryFile() as file:
        torch.save(model.state_dict(), file.name)
        loaded.load_state_dict(torch.load(file.name, map_location=device), assign=True)
    print(f"the loaded model gives the same bits: {torch.equal(loaded(x), model(x))}")


if __name__ == "__main__":
    main()
