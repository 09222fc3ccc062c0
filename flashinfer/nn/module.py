"""A linear layer over a quantized weight."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from flashinfer_gemm.nn import quantizing, saved
from flashinfer_gemm.nn.formats import Format, Policy, Tokens
from flashinfer_gemm.nn.functional import linear
from flashinfer_gemm.nn.weight import TENSOR_FIELDS, Device, QuantizedWeight


class QuantizedLinear(torch.nn.Module):
    """An ``nn.Linear`` for inference, whose ``weight`` is a `QuantizedWeight`.

    Its buffers hold the weight once, in the layout of its device. Its state dict holds the
    portable tensors under a checkpoint's names, and can be loaded on any device.
    """

    bias: torch.nn.Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device | None = None,
        dtype: torch.dtype | None = None,
        *,
        format: Format = "nvfp4",
        tokens: Tokens = "16bit",
        quantize_tokens: Policy = "auto",
    ) -> None:
        """Makes a layer of zeros for `load_state_dict` to fill. ``dtype`` is the bias's."""
        super().__init__()
        weight = quantizing.zeros((out_features, in_features), format, device)
        zeros = torch.zeros(out_features, device=device, dtype=dtype) if bias else None
        self._start(weight.with_tokens(tokens, quantize_tokens=quantize_tokens), zeros)

    @classmethod
    def from_weight(cls, weight: QuantizedWeight, bias: Tensor | None = None) -> "QuantizedLinear":
        """Makes a layer that shares the memory of a weight and a bias."""
        layer = cls.__new__(cls)
        torch.nn.Module.__init__(layer)
        layer._start(weight, bias)
        return layer

    @classmethod
    def from_checkpoint(
        cls,
        tensors: Mapping[str, Tensor],
        tokens: Tokens | None = None,
        quantize_tokens: Policy = "auto",
    ) -> "QuantizedLinear":
        """Makes a layer of the tensors that `read_weight` takes, and of any ``"bias"``."""
        rest = {name: tensor for name, tensor in tensors.items() if name != "bias"}
        weight = saved.read_weight(rest, tokens, quantize_tokens)
        return cls.from_weight(weight, tensors.get("bias"))

    def _start(self, weight: QuantizedWeight, bias: Tensor | None) -> None:
        self.weight = weight
        if bias is not None:
            if getattr(bias, "shape", None) != weight.shape[:1] or not bias.is_floating_point():
                raise ValueError(f"bias must be a tensor of {weight.shape[0]} floats")
            bias = torch.nn.Parameter(bias.detach().to(weight.device), requires_grad=False)
        self.register_parameter("bias", bias)

    @property
    def weight(self) -> QuantizedWeight:
        tensors: dict[str, Any] = {name: self._buffers[name] for name in TENSOR_FIELDS}
        return QuantizedWeight(**self._fields, **tensors)

    @weight.setter
    def weight(self, weight: QuantizedWeight) -> None:
        if not isinstance(weight, QuantizedWeight) or len(weight.shape) != 2:
            raise ValueError(f"weight must be a QuantizedWeight of [N, K], not {weight!r:.200}")
        self.out_features, self.in_features = weight.shape
        self._fields: dict[str, Any] = dict(vars(weight.prepare()))
        for name in TENSOR_FIELDS:
            self.register_buffer(name, self._fields.pop(name), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        weight = self.weight
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}, format={weight.format!r}, tokens={weight.tokens!r}"
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "QuantizedLinear":
        """Lets ``fn`` move the weight but not cast it, by showing it only bytes."""
        weight = self.weight
        probe = fn(torch.empty(0, dtype=torch.uint8, device=weight.device))
        if probe.dtype != torch.uint8:  # `Module.type` casts integers too.
            weight = weight.to(probe.device)
        else:
            weight = weight if probe.device == weight.device else weight.portable()
            weight = weight.map_tensors(lambda t: fn(t.view(torch.uint8)).view(t.dtype)).prepare()
        self.weight = weight
        hidden = {name: self._buffers.pop(name) for name in TENSOR_FIELDS}
        try:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        finally:
            self._buffers.update(hidden)
        return self

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in saved.write_weight(self.weight).items():
            destination[prefix + name] = tensor
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = {prefix + name: name for name in saved.KNOWN_NAMES}
        rest = {key: tensor for key, tensor in state_dict.items() if key not in keys}
        super()._load_from_state_dict(
            rest, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        tensors = {name: state_dict[key] for key, name in keys.items() if key in state_dict}
        if not tensors:
            missing_keys.extend(
                prefix + name for name in saved.write_weight(self.weight.to("meta"))
            )
            return
        try:
            self._load(tensors, local_metadata.get("assign_to_params_buffers", False))
        except ValueError as error:
            error_msgs.append(f"{prefix.rstrip('.') or type(self).__name__}: {error}")

    def _load(self, tensors: Mapping[str, Tensor], assign: bool) -> None:
        old = self.weight
        tokens = None if old.tokens == "16bit" else old.tokens
        new = saved.read_weight(tensors, tokens, old.quantize_tokens)
        if (new.format, new.shape) != (old.format, old.shape):
            raise ValueError(
                f"the layer is {old.format} of {list(old.shape)}, but the state dict has "
                f"{new.format} of {list(new.shape)}"
            )
        if not assign:
            if old.device.type == "meta" and new.device.type != "meta":
                raise ValueError(
                    "a layer on the meta device needs assign=True, or to_empty() first"
                )
            new = new.to(old.device)
            # As for any module, graphs that were captured before the load see the new weight.
            kept: dict[str, Any] = {}
            for name, tensor in new.tensors().items():
                target = getattr(old, name)
                fits = target is not None and target.shape == tensor.shape
                kept[name] = target.copy_(tensor) if fits else tensor.clone()
            new = dataclasses.replace(new, **kept)
        self.weight = new
