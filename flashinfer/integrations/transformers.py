"""Importing this makes ``from_pretrained`` run quantized checkpoints on our kernels."""

import copy
import re
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key
from transformers.quantizers import HfQuantizer, auto
from transformers.utils import cached_file
from transformers.utils.quantization_config import QuantizationConfigMixin

from flashinfer_gemm.checkpoints import CheckpointError, files, layers, replacing
from flashinfer_gemm.checkpoints.scheme import METHODS, Scheme, read_scheme
from flashinfer_gemm.nn import fuse

__all__ = ["disable", "enable"]

_REGISTRIES = auto.AUTO_QUANTIZATION_CONFIG_MAPPING, auto.AUTO_QUANTIZER_MAPPING
_THEIRS = [{name: each[name] for name in METHODS if name in each} for each in _REGISTRIES]
_THEIR_READER = vars(PreTrainedConfig)["get_config_dict"]


class CheckpointConfig(QuantizationConfigMixin):
    """A checkpoint's ``quantization_config``, kept as it was written."""

    def __init__(self, quant_method: str, **settings: Any) -> None:
        self.__dict__.update(copy.deepcopy(settings), quant_method=quant_method)


class _ToHolders(WeightRenaming):
    """Sends stored tensors to their holders. transformers finds it unused, and never reverts it."""

    def __init__(self, slots: dict[str, str]) -> None:
        super().__init__("(?!)", "")
        self.slots = slots

    def rename_source_key(self, source_key: str) -> tuple[str, None]:
        return self.slots.get(source_key, source_key), None


def _hold_layers(
    model: PreTrainedModel, stored: layers.Tensors, conversions: list[Any], scheme: Scheme
) -> dict[str, str]:
    """Makes room in the model for the stored tensors, and returns the keys that holders take."""
    renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
    converters = [each for each in conversions if isinstance(each, WeightConverter)]
    stored_keys = {rename_source_key(key, renamings, [])[0]: key for key in stored}
    outlines = {renamed: stored[key] for renamed, key in stored_keys.items()}
    modules, base = dict(model.named_modules()), model.base_model_prefix

    def find(name: str) -> str | None:
        """Either the model or the checkpoint may lack the head around their base."""
        paths = name, name.removeprefix(f"{base}."), f"{base}.{name}"
        return next((path for path in paths if path and path in modules), None)

    slots: dict[str, str] = {}
    for name, members in layers.find_layers(outlines).items():
        if path := find(name):
            tokens = scheme.tokens(stored_keys[f"{name}.{min(members)}"])
            slots |= replacing.hold(model, path, name, members, tokens)
            if model.all_tied_weights_keys.pop(f"{path}.weight", None):
                model.config.tie_word_embeddings = False
        # Only a whole part may go unused, such as a layer that predicts further tokens.
        elif find(name.rpartition(".")[0]):
            raise CheckpointError(f"{name} is quantized, but the model has no such layer")
    for key in filter(layers.CACHE_SCALE.search, outlines.keys() - slots.keys()):
        owner, _, member = key.rpartition(".")
        if (path := find(owner)) and not hasattr(modules[path], member):
            modules[path].register_buffer(member, outlines[key])  # Unused, but saved with the rest.
    # transformers leaves this check to the quantizer.
    plain = {key: t for key, t in outlines.items() if not rename_source_key(key, [], converters)[1]}
    replacing.check_shapes(plain, model.state_dict())
    return slots


def _dtypes_of(model: PreTrainedModel) -> dict[str, torch.dtype]:
    """Returns the dtypes that transformers would give parameters, but not if it renames them."""
    in_float32 = [glob.replace("*", ".*") for glob in model._get_dtype_plan(model.config.dtype)]
    return {
        key: parameter.dtype
        for key, parameter in model.named_parameters()
        if not any(re.search(pattern, key) for pattern in in_float32)
    }


class CheckpointQuantizer(HfQuantizer):
    """Lets transformers read the stored tensors as they are, and then makes layers of them."""

    def __new__(cls, quantization_config: QuantizationConfigMixin, **options: Any) -> Any:
        # One of transformers' own configurations asks it to quantize a 16-bit model its own way.
        if not isinstance(quantization_config, CheckpointConfig):
            return _THEIRS[1][quantization_config.quant_method](quantization_config, **options)
        return super().__new__(cls)

    def __getnewargs__(self) -> tuple[QuantizationConfigMixin]:
        return (self.quantization_config,)

    def __init__(self, quantization_config: CheckpointConfig, **options: Any) -> None:
        super().__init__(quantization_config, **options)
        try:
            self.scheme = read_scheme(quantization_config.to_dict())
        except CheckpointError as error:
            raise CheckpointError(
                f"{error}. {__name__}.disable() leaves checkpoints to transformers again."
            ) from None
        self.pending: tuple[PreTrainedModel, layers.Tensors] | None = None
        self.dtypes: dict[str, torch.dtype] = {}

    def validate_environment(self, *_: Any, device_map: Any = None, **__: Any) -> None:
        places = set(map(str, device_map.values())) if isinstance(device_map, dict) else set()
        if "disk" in places or ("cpu" in places and len(places) > 1):
            raise CheckpointError(
                "quantized layers cannot be offloaded, but the device_map puts a part of the model "
                "on the CPU or the disk"
            )

    def update_tp_plan(self, config: Any) -> Any:
        if getattr(config, "distributed_config", None) is not None:
            raise CheckpointError("a distributed_config is not supported; pass a device_map")
        return config

    def _process_model_before_weight_loading(
        self, model: PreTrainedModel, checkpoint_files: list[str] | None = None, **_: Any
    ) -> None:
        if not checkpoint_files:
            raise CheckpointError("a quantized model must be loaded from files, not a state_dict")
        self.pending = model, files.read_outlines(map(Path, checkpoint_files))
        self.dtypes = _dtypes_of(model)

    def update_weight_conversions(self, weight_conversions: list[Any], *_: Any) -> list[Any]:
        """Only now is it known how transformers and its caller rename the stored tensors."""
        pending, self.pending = self.pending, None
        slots = _hold_layers(*pending, weight_conversions, self.scheme) if pending else {}
        return [*weight_conversions, _ToHolders(slots)]

    def _process_model_after_weight_loading(self, model: PreTrainedModel, **_: Any) -> None:
        for key, parameter in model.named_parameters():
            parameter.data = parameter.data.to(self.dtypes.get(key, parameter.dtype))
        for path in replacing.holders(model):
            hook = getattr(model.get_submodule(path), "_hf_hook", None)
            layer = replacing.finish(model, path)
            if hook is not None:  # It brings the inputs over from another GPU.
                from accelerate.hooks import AlignDevicesHook, add_hook_to_module

                add_hook_to_module(layer, AlignDevicesHook(hook.execution_device))
        fuse(model)

    def is_serializable(self) -> bool:
        return True

    @property
    def is_trainable(self) -> bool:
        return False

    @property
    def is_compileable(self) -> bool:
        return True


def _get_config_dict(cls: type, /, pretrained_model_name_or_path: Any, **options: Any) -> Any:
    """Adds the file in which older versions of ModelOpt describe a checkpoint.

    No hook reaches such a checkpoint, and transformers would load it without its scales.
    """
    name = pretrained_model_name_or_path
    config, rest = _THEIR_READER.__func__(cls, name, **options)
    if config and not config.get("quantization_config") and not Path(name).is_file():
        wanted = ("cache_dir", "local_files_only", "proxies", "revision", "subfolder", "token")
        file = cached_file(
            name,
            files.MODELOPT_CONFIG,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
            **{key: options[key] for key in wanted if key in options},
        )
        if file is not None:
            settings = files.read_json(Path(file))
            config["quantization_config"] = settings | {"quant_method": "modelopt"}
    return config, rest


def _unregister() -> None:
    for registry in _REGISTRIES:
        for method in METHODS:
            registry.pop(method, None)


def enable() -> None:
    """Takes over the checkpoints that are loaded from now on. The import has called this once."""
    _unregister()
    PreTrainedConfig.get_config_dict = classmethod(_get_config_dict)
    for method in METHODS:
        auto.register_quantization_config(method)(CheckpointConfig)
        auto.register_quantizer(method)(CheckpointQuantizer)


def disable() -> None:
    """Leaves checkpoints to transformers again. Models that are already loaded go on working."""
    _unregister()
    PreTrainedConfig.get_config_dict = _THEIR_READER
    for registry, theirs in zip(_REGISTRIES, _THEIRS, strict=True):
        registry.update(theirs)


enable()
