"""What differs between the operators once their arguments have become a `Call`."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Traits:
    """One operator's row in `OPERATORS`."""

    # What it calls the fields of a `Call`, and the dtype of the result. Errors use these names.
    names: dict[str, str] = field(default_factory=dict)
    # Its name in FlashInfer's tuner, which `skip_ops` takes beside its own.
    tuner_name: str | None = None
    # Whether `a` may have any leading dimensions, which the result then has too.
    any_rank: bool = False
    # Whether its block scales are floats, which may come in any precision.
    float_scales: bool = False

    def name_of(self, argument: str) -> str:
        return self.names.get(argument, argument)


_BATCHED = {"a": "A", "b": "B", "out_dtype": "dtype"}
_DESCALES = {"a_scale": "a_descale", "b_scale": "b_descale"}
_INDPTR = {"offsets": "m_indptr"}

OPERATORS = {
    "matmul": Traits(any_rank=True),
    "mm_fp8": Traits(tuner_name="fp8_gemm"),
    "bmm_fp8": Traits(_BATCHED | {"alpha": "A_scale", "alpha2": "B_scale"}, "fp8_gemm"),
    "gemm_fp8_nt_groupwise": Traits(float_scales=True),
    "mm_fp4": Traits(_DESCALES, "fp4_gemm"),
    "mm_mxfp8": Traits(_DESCALES, "mxfp8_gemm"),
    "mm_bf16_fp4": Traits(_DESCALES, "bf16_fp4_gemm"),
    "mm_bf16_fp8": Traits(any_rank=True),
    "mm_fp16_fp8": Traits(any_rank=True),
    "mm_mxfp8_mxfp4": Traits(_DESCALES),
    "bmm_mxfp8": Traits(_BATCHED | {"a_scale": "A_scale", "b_scale": "B_scale"}, "mxfp8_gemm"),
    "fp8_blockscale_gemm_sm90": Traits(
        {"a": "input", "b": "weight", "a_scale": "input_scale", "b_scale": "weight_scale"},
        float_scales=True,
    ),
    "grouped_mm_fp8": Traits(_INDPTR),
    "grouped_mm_mxfp8": Traits(_INDPTR | _DESCALES),
    "grouped_mm_fp4": Traits(_INDPTR | _DESCALES),
    "group_gemm_fp8_nt_groupwise": Traits(_INDPTR, float_scales=True),
    "group_gemm_mxfp8_mxfp4_nt_groupwise": Traits(_INDPTR),
    "group_gemm_nvfp4_nt_groupwise": Traits(_INDPTR),
}
