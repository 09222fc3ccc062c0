"""transformers' Llama with random weights, and steps of it that a CUDA graph can replay."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

from benchmarks.model.contenders import Contender

LLAMA_3_8B: dict[str, Any] = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
}
_PIECES = 64  # A divisor of the vocabulary.


def _fill(module: nn.Module, device: str) -> None:
    module.to_empty(device=device)
    for parameter in module.parameters():
        parameter.normal_(0, 0.02) if parameter.ndim == 2 else parameter.fill_(1)


def build(contender: Contender, layers: int, attention: str, device: str) -> Any:
    """Converts one layer, checks it against what it was, and fills the model with its copies."""
    torch.manual_seed(0)
    config = LlamaConfig(**LLAMA_3_8B | {"num_hidden_layers": 1}, attn_implementation=attention)
    with torch.device("meta"):
        model = LlamaForCausalLM(config).to(torch.bfloat16).eval()
    inner = model.model
    inner.rotary_emb = type(inner.rotary_emb)(config).to(device)
    head = nn.Sequential(model.lm_head)
    for module in inner.embed_tokens, inner.norm, head:
        _fill(module, device)
    contender.convert_head(head)
    model.lm_head = head[0]
    x = torch.randn(1, 1, config.hidden_size, dtype=torch.bfloat16, device=device)
    angles = inner.rotary_emb(x, x.new_zeros(1, 1))
    layer = inner.layers[0]
    _fill(layer, device)
    expected = layer(x, position_embeddings=angles).float()
    contender.convert_layer(layer)
    error = (layer(x, position_embeddings=angles) - expected).norm() / expected.norm()
    if not error < contender.tolerance:
        raise AssertionError(f"the converted layer has a relative error of {error:.3f}")
    copies = (copy.deepcopy(layer, {id(config): config}) for _ in range(layers - 1))
    inner.layers.extend(copies)
    return model


class Step:
    """Runs a model on ``[batch, length]`` tokens after ``start`` cached ones, and picks the next.

    A step of one token feeds the next step. Every layer runs the same compiled code, so each is
    the only layer of a cache of its own.
    """

    def __init__(
        self,
        model: Any,
        shape: tuple[int, int],
        start: int,
        capacity: int,
        compile: Callable[[Callable[..., Any]], Callable[..., Any]],
    ) -> None:
        self.model, self.start = model, start
        config, device, layers = model.config, model.device, model.model.layers
        self.tokens = torch.randint(config.vocab_size, shape, device=device)
        self.position = torch.tensor(start, device=device)
        self.slots = torch.arange(capacity, device=device)
        self.caches = []
        for _ in layers:
            cache = StaticCache(config, capacity)
            sizes = shape[0], config.num_key_value_heads, config.head_dim
            cache.early_initialization(*sizes, torch.bfloat16, device)
            cache.layers[0].keys.normal_()
            cache.layers[0].values.normal_()
            self.caches.append(cache)
        self._enter, self._leave = compile(self._enter), compile(self._leave)  # type: ignore[method-assign]
        self._run = compile(_run_layer)
        self.rewind()

    def rewind(self) -> None:
        lengths = [each.cumulative_length for cache in self.caches for each in cache.layers]
        for length in self.position, *lengths:
            length.fill_(self.start)

    def _enter(self) -> tuple[Tensor, dict[str, Any]]:
        length = self.tokens.shape[1]
        x = self.model.model.embed_tokens(self.tokens)
        angles = self.model.model.rotary_emb(x, (self.slots[:length] + self.position)[None])
        mask = None  # A prefill from the start is plainly causal.
        if length == 1:
            mask = (self.slots <= self.position).view(1, 1, 1, -1)
        return x, {"position_embeddings": angles, "attention_mask": mask}

    def _leave(self, x: Tensor) -> Tensor:
        logits: Tensor = self.model.lm_head(self.model.model.norm(x[:, -1:]))
        # In two stages, since the compiler gives an argmax a single block.
        peaks, places = logits.view(len(x), _PIECES, -1).max(-1)
        piece = peaks.argmax(-1, keepdim=True)
        self.tokens[:, -1:] = piece * (logits.shape[-1] // _PIECES) + places.gather(-1, piece)
        self.position += x.shape[1]
        return logits

    def __call__(self) -> Tensor:
        x, shared = self._enter()
        for layer, cache in zip(self.model.model.layers, self.caches, strict=True):
            x = self._run(layer, x, cache, shared)
        return self._leave(x)


def _run_layer(layer: nn.Module, x: Tensor, cache: Any, shared: dict[str, Any]) -> Any:
    return layer(x, past_key_values=cache, **shared)
