"""The FP4 quantizer converts in hardware exactly where the image allows it."""

import pytest

from tests import tools


# cuobjdump lists the 12.0f image as sm_120.
@pytest.mark.parametrize(("image", "native"), [("90a", False), ("100a", True), ("120", True)])
def test_e2m1_conversion(image, native):
    (library,) = (path for path in tools.paths("MODULES") if path.stem == "fp4_quantization")
    listing = tools.cuobjdump("--dump-sass", "-arch", f"sm_{image}", library)
    kernels = [each for each in listing.split("Function :")[1:] if "quantize_" in each.split()[0]]
    assert kernels
    assert all(("F2FP.SATFINITE.E2M1" in kernel) == native for kernel in kernels)
