"""Humming's and DeepGEMM's layouts as contenders. All run with PDL and their default tuning."""

import functools
import importlib.util
import json
from typing import Any

import torch
from torch import Tensor

from benchmarks.gemm.peers import HUMMING_WEIGHTS
from benchmarks.moe.workload import Contender, Prepared, Projection, sort_choices

_HUMMING_TOKENS = {
    "bf16": None,
    "fp8": {"dtype": "float8e4m3"},
    "groupwise": {"dtype": "float8e4m3", "group_size": 128},
}
_SILU = {"activation_type": "binary_split", "activation_impl": "a / (1.0f + __expf(-a)) * b"}
_MOST_MASKED_BYTES = 1 << 29


def _in_blocks(ids: Tensor, experts: int, block: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Pads each expert's rows to whole blocks.

    Returns each choice's row, each row's choice, each block's expert and the number of rows.
    """
    offsets, rows = sort_choices(ids, experts)
    padded = (offsets.diff() + block - 1) // block * block
    ends = padded.cumsum(0, dtype=torch.int32)
    rows = rows + (ends - padded - offsets[:-1])[ids]
    count, filled = ids.numel(), torch.sym_min(ids.numel(), experts)
    height = (filled + (count - filled) // block) * block
    numbers = torch.arange(count, device="cuda", dtype=torch.int32)
    choices = ids.new_full((height,), count).scatter_(0, rows.flatten().long(), numbers)
    starts = torch.arange(height // block, device="cuda", dtype=torch.int32) * block
    owners = torch.searchsorted(ends, starts, right=True, out_int32=True).clamp(max=experts - 1)
    return rows, choices, owners, ends[-1].clone()


def _combine(outputs: Tensor, rows: Tensor | None, weights: Tensor) -> Tensor:
    chosen = outputs.unflatten(0, (-1, weights.shape[1])) if rows is None else outputs[rows]
    return (chosen * weights[..., None]).sum(1).to(outputs.dtype)


@functools.cache
def _compiled(function: Any) -> Any:
    torch._dynamo.config.recompile_limit = 64  # Sizes that are 1, or equal, get their own graphs.
    return torch.compile(function, dynamic=True, fullgraph=True)


class _Humming:
    """One projection."""

    def __init__(self, projection: Projection) -> None:
        from humming.layer import HummingLayer

        self.projection = projection
        self.layer = layer = HummingLayer(
            projection.n, projection.k, dict(HUMMING_WEIGHTS[projection.scheme.weights]),
            _HUMMING_TOKENS[projection.scheme.tokens], pad_n_to_multiple=256, pad_k_to_multiple=128,
            num_experts=projection.model.experts, torch_dtype=torch.bfloat16,
        ).cuda()  # fmt: skip
        codes, scales = projection.stacked()
        scales = scales if scales.is_floating_point() else scales.view(layer.weight_scale.dtype)
        layer.load_from_tensors({"weight": codes.view(torch.int32), "weight_scale": scales})
        layer.transform()
        first = layer.weight.data, layer.weight_scale.data
        self.copies = [first, *([t.clone() for t in first] for _ in range(projection.copies - 1))]

    def tuning(self, layout: str, choices: int) -> Any:
        from humming.tune import get_heuristics_config

        return get_heuristics_config(self.layer.humming_config, shape_m=choices, gemm_type=layout)

    def block(self, choices: int) -> int:
        return int(self.tuning("indexed", choices)["block_shape"][0])

    def process(self, x: Tensor, **options: Any) -> tuple[Tensor, Tensor | None]:
        """Runs its own kernel for scattering, the activation and quantizing."""
        from humming.forward import may_process_input

        a, of_groups, of_tokens = may_process_input(
            self.layer.humming_config, x, use_pdl=True, **options
        )
        return a, of_tokens if of_groups is None else of_groups

    def multiply(
        self, a: Tensor, scales: Tensor | None, ids: Tensor, routing: Any, copy: int
    ) -> Tensor:
        """``routing`` is offsets for the contiguous layout, or the result of `_in_blocks`."""
        options: dict[str, Any]
        if isinstance(routing, Tensor):
            layout, options = "grouped_contiguous", {"expert_layout": routing}
        else:
            names = "sorted_ids", "expert_ids", "num_tokens_padded"
            layout, options = "indexed", dict(zip(names, routing[1:], strict=True))
            options["top_k"] = ids.shape[1] if self.projection.is_up else 1
        self.layer.weight.data, self.layer.weight_scale.data = self.copies[copy % len(self.copies)]
        tuning = json.dumps(self.tuning(layout, ids.numel()))
        result: Tensor = self.layer(
            a, input_scale=scales, compute_config={"gemm_type": layout}, tuning_config=tuning,
            use_pdl=True, **options,
        )  # fmt: skip
        return result

    def gemm(self, indexed: bool, ids: Tensor, copy: int) -> Prepared:
        experts = self.projection.model.experts
        routing: Any
        if indexed:
            routing = _in_blocks(ids, experts, self.block(ids.numel()))
            rows = torch.arange(ids.numel(), device="cuda").view_as(ids)
        else:
            routing, rows = sort_choices(ids, experts)
        gathers = indexed and self.projection.is_up
        a = (
            self.projection.tokens(len(ids))[:2]
            if gathers
            else self.projection.spread(rows, ids.numel())
        )
        return Prepared(functools.partial(self.multiply, *a, ids, routing, copy), rows)


def _humming_layer(
    up: _Humming, down: _Humming, indexed: bool, x: Tensor, weights: Tensor, ids: Tensor, copy: int
) -> Tensor:
    experts, rows = up.projection.model.experts, None
    if indexed:
        blocks = up.block(ids.numel()), down.block(ids.numel())
        routings = {block: _compiled(_in_blocks)(ids, experts, block) for block in set(blocks)}
        first, second = (routings[block] for block in blocks)
        a = up.process(x)
    else:
        first, rows = _compiled(sort_choices)(ids, experts)
        second, a = first, up.process(x, layout="scatter", scatter_idx=rows)
    a = down.process(up.multiply(*a, ids, first, copy), **_SILU)
    result: Tensor = _compiled(_combine)(down.multiply(*a, ids, second, copy), rows, weights)
    return result


def _deepgemm(
    projection: Projection, copies: list[list[Tensor]], masked: bool, ids: Tensor, copy: int
) -> Prepared | None:
    import deep_gemm

    deep_gemm.set_pdl(True)
    experts, b = projection.model.experts, tuple(copies[copy % len(copies)])
    offsets, rows = sort_choices(ids, experts)
    if masked:
        room = -(-int(offsets.diff().max()) // 128) * 128
        if experts * room * max(2 * projection.n, projection.k) > _MOST_MASKED_BYTES:
            return None
        rows, shape = rows - offsets[ids] + ids * room, [experts, room]
        run, layout = (
            deep_gemm.fp8_m_grouped_gemm_nt_masked,
            [offsets.diff(), -(-ids.numel() // experts)],
        )
    else:
        rows, choices, owners, height = _in_blocks(ids, experts, 128)
        shape = [int(height)]
        of_rows = owners.repeat_interleave(128).masked_fill(choices == ids.numel(), -1)
        run, layout = deep_gemm.m_grouped_fp8_gemm_nt_contiguous, [of_rows[: shape[0]]]
    codes, scales = projection.spread(rows, torch.Size(shape).numel())
    assert scales is not None
    a = codes.view(*shape, -1), scales.view(*shape, -1).mT.contiguous().mT

    def call() -> Tensor:
        out = torch.empty(*shape, projection.n, dtype=torch.bfloat16, device="cuda")
        run(a, b, out, *layout)
        return out.view(-1, projection.n)

    return Prepared(call, rows)


def contenders(up: Projection, down: Projection) -> dict[str, Contender]:
    """Returns those that are installed and have kernels for the scheme."""
    found = {}
    if importlib.util.find_spec("humming"):
        both = _Humming(up), _Humming(down)
        for name, indexed in (("Humming indexed", True), ("Humming contiguous", False)):
            first, second = (functools.partial(each.gemm, indexed) for each in both)
            found[name] = Contender(
                first, second, functools.partial(_humming_layer, *both, indexed)
            )
    if up.scheme.weights == "groupwise" and importlib.util.find_spec("deep_gemm"):
        copies = {p: [list(p.stacked()) for _ in range(p.copies)] for p in (up, down)}
        for name, masked in (("DeepGEMM masked", True), ("DeepGEMM contiguous", False)):
            gemms = [functools.partial(_deepgemm, p, copies[p], masked) for p in (up, down)]
            found[name] = Contender(gemms[0], gemms[1], None)
    return found
