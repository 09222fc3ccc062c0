"""Writes the folder `written`: tiny models with seeded random weights, saved by the real writers.

    pip install nvidia-modelopt==0.49.0 compressed-tensors==0.20.1 transformers==5.17.0 accelerate
    python -m tests.checkpoints.write_samples [NAME...]

Beside each checkpoint, `expected.pt` holds what the writer's own dequantization gives: each
weight's product with `probe`, and the float32 logits of transformers' own model with those weights.
None of this project's code takes part.
"""

import copy
import json
import shutil
import sys
from functools import partial
from types import SimpleNamespace

import modelopt.torch.quantization as mtq
import torch
import transformers
from compressed_tensors import ModelCompressor
from compressed_tensors import quantization as ct
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from compressed_tensors.utils import match_named_modules
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization import qtensor
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from tests.checkpoints.samples import FOLDER, probe, stored

COMMON = {"num_hidden_layers": 1, "vocab_size": 64, "bos_token_id": 1, "eos_token_id": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32}
DENSE = {"hidden_size": 128, "intermediate_size": 128, **HEADS}
SPARSE = {"hidden_size": 64, "num_experts_per_tok": 2, **HEADS}
MODELS = {
    "llama": ("Llama", DENSE),
    "tied": ("Qwen2", {**DENSE, "tie_word_embeddings": True}),  # Its q, k and v have a bias.
    "wide": ("Llama", {**DENSE, "intermediate_size": 256, "num_key_value_heads": 4}),
    "ragged": ("Llama", {**DENSE, "intermediate_size": 192}),
    "qwen3_moe": ("Qwen3Moe", {**SPARSE, "num_experts": 4, "moe_intermediate_size": 96}),
    "mixtral": ("Mixtral", {**SPARSE, "num_local_experts": 4, "intermediate_size": 64}),
    "gpt_oss": ("GptOss", {**SPARSE, "num_local_experts": 4, "intermediate_size": 96}),
    "deepseek": (
        "DeepseekV3",
        {
            "hidden_size": 128,
            "moe_intermediate_size": 256,
            "n_routed_experts": 4,
            "num_experts_per_tok": 2,
            "n_group": 1,
            "topk_group": 1,
            "first_k_dense_replace": 0,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "q_lora_rank": 128,
            "kv_lora_rank": 128,
            "qk_nope_head_dim": 32,
            "qk_rope_head_dim": 32,
            "v_head_dim": 128,
            "topk_method": "noaux_tc",
            "scoring_func": "sigmoid",
        },
    ),
}


def random_model(kind):
    """Tensors, rows and columns differ in size, so that a scale in the wrong place shows."""
    name, sizes = MODELS[kind]
    config = getattr(transformers, f"{name}Config")(**COMMON, **sizes)
    config.architectures = [f"{name}ForCausalLM"]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for key, parameter in model.named_parameters():
        shape = parameter.shape
        if "bias" in key:
            parameter.data.normal_(std=0.2)
        elif len(shape) > 1:
            spread = 2 ** (torch.rand(*shape[:-1], 1) + torch.rand(shape[-1]) + torch.rand(()) - 2)
            parameter.data.copy_(torch.randn(shape) * spread * shape[-1] ** -0.5)
    return model.eval()


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes, indent=2) + "\n")


def modelopt_dequantize(codes, scale, double_scale):
    rows, columns = codes.shape
    if codes.dtype == torch.uint8:
        columns *= 2
        kind, block = (qtensor.MXFP4QTensor, 32)
        if double_scale is not None:
            kind, block = (qtensor.NVFP4QTensor, 16)
        options = {"double_scale": double_scale, "block_sizes": {-1: block}}
    elif scale.dtype == torch.uint8:
        kind, options = qtensor.MXFP8QTensor, {}
    elif scale.ndim == 4:
        kind, options = qtensor.FP8QTensor, {"block_sizes": {-1: 128, -2: 128}}
        scale = scale[:, 0, :, 0]
    else:
        kind, options, scale = qtensor.FP8QTensor, {}, scale.reshape(-1, 1)
    tensor = kind(torch.Size((rows, columns)), torch.float32, codes)
    return tensor.dequantize(scale=scale, **options)


def modelopt(recipe, model, folder, shard="40KB"):
    calibrate = lambda model: model(torch.arange(64).view(2, 32))  # noqa: E731
    mtq.quantize(model, copy.deepcopy(getattr(mtq, f"{recipe}_CFG")), calibrate)
    export_hf_checkpoint(model, export_dir=folder, max_shard_size=shard)
    tensors, weights = stored(folder), {}
    for key, scale in tensors.items():
        second = tensors.get(f"{key}_2")
        if key.endswith(".weight_scale"):
            name = key.removesuffix("_scale")
            weights[name] = modelopt_dequantize(tensors[name], scale, second)
        elif key.endswith("_weight_scale"):  # All of gpt-oss's experts, transposed.
            name = key.removesuffix("_weight_scale")
            pairs = zip(tensors[name].mT.contiguous(), scale.mT.contiguous(), strict=True)
            weights[name] = torch.stack([modelopt_dequantize(*each, second).T for each in pairs])
    return weights


def with_a_layer_for_each_expert(model, folder):
    """Returns the model's tensors as modules with the checkpoint's names, as writers want them."""
    model.save_pretrained(folder)
    tree = torch.nn.Module()
    for key, tensor in stored(folder).items():
        *path, leaf = key.split(".")
        module = tree
        for depth, step in enumerate(path, 1):
            if not hasattr(module, step):
                linear = depth == len(path) and step.endswith(("proj", "w1", "w2", "w3", "head"))
                module.add_module(
                    step, torch.nn.Linear(1, 1, False) if linear else torch.nn.Module()
                )
            module = getattr(module, step)
        module.register_parameter(leaf, torch.nn.Parameter(tensor.clone(), requires_grad=False))
    return tree


def compressed_tensors(schemes, ignore, model, folder, shard="80KB"):
    tree = with_a_layer_for_each_expert(model, folder)
    ct.apply_quantization_config(tree, ct.QuantizationConfig(config_groups=schemes, ignore=ignore))
    targets = [target for each in schemes.values() for target in each]
    layers = dict(match_named_modules(tree, targets, ignore))
    for layer in layers.values():  # The package leaves finding the largest values to its caller.
        arguments, sizes = layer.quantization_scheme.weights, layer.weight.abs()
        block = arguments.block_structure or {
            "tensor": sizes.shape,
            "channel": (1, sizes.shape[1]),
        }.get(arguments.strategy, (1, arguments.group_size))
        top = torch.nn.functional.max_pool2d(sizes[None], tuple(block), ceil_mode=True)[0]
        if hasattr(layer, "weight_global_scale"):
            layer.weight_global_scale.data = generate_gparam(-top.max(), top.max())
        overall = getattr(layer, "weight_global_scale", None)
        scale, _ = calculate_qparams(-top, top, arguments, overall)
        layer.weight_scale.data.copy_(scale.view_as(layer.weight_scale))
        for name, value in {"input_scale": 16 / 448, "input_global_scale": 2688 / 16}.items():
            if hasattr(layer, name):
                getattr(layer, name).data.fill_(value)
    compressor = ModelCompressor.from_pretrained_model(tree)
    compressor.compress_model(tree)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(
        folder, state_dict=tree.state_dict(), save_original_format=False, max_shard_size=shard
    )
    compressor.update_config(folder)
    compressor.decompress_model(tree)
    return {f"{name}.weight": layer.weight.data for name, layer in layers.items()}


def deepseek(model, folder):
    """transformers' own writer of DeepSeek's format, to which a ragged layer is given padded."""
    model.save_pretrained(folder)
    host = SimpleNamespace(quantization_config=transformers.FineGrainedFP8Config())
    writer, tensors, weights = Fp8Quantize(host), stored(folder), {}
    for key in [key for key in tensors if "_proj" in key]:
        rows = len(tensors[key])
        written = writer.convert(
            {key: torch.nn.functional.pad(tensors[key], (0, 0, 0, -rows % 128))}
        )
        weights[key] = writer.reverse_op._dequantize_one(*written.values(), torch.float32)[:rows]
        tensors |= written | {key: written[key][:rows].clone()}
    tensors |= {key: each.float() for key, each in tensors.items() if "e_score" in key}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    settings = {"activation_scheme": "dynamic", "fmt": "e4m3", "weight_block_size": [128, 128]}
    edit_config(folder, quantization_config={"quant_method": "fp8", **settings})
    return weights


def gpt_oss(model, folder):
    """ModelOpt's quantizer under gpt-oss's names, read back by transformers' own dequantizer."""
    model.save_pretrained(folder)
    tensors, weights = stored(folder), {}
    for key in [key for key in tensors if key.endswith(("gate_up_proj", "down_proj"))]:
        # Large enough for the activation's limit to matter.
        weight = 6 * tensors.pop(key).mT.contiguous() if "gate" in key else tensors.pop(key).mT / 16
        codes, scales = qtensor.MXFP4QTensor.quantize(weight.contiguous(), 32)
        blocks = tensors[f"{key}_blocks"] = codes._quantized_data.unflatten(-1, (-1, 16))
        scales = tensors[f"{key}_scales"] = scales.view(blocks.shape[:-1])
        weights[key] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    ignored = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "lm_head"]
    edit_config(
        folder, quantization_config={"quant_method": "mxfp4", "modules_to_not_convert": ignored}
    )
    return weights


def clear_logits(model):
    """Returns tokens whose routing no rounding changes, and their logits."""
    scores = []
    for name, module in model.named_modules():
        if name.endswith((".gate", ".router")):
            module.register_forward_hook(
                lambda self, inputs, _: scores.append(
                    torch.nn.functional.linear(inputs[0], self.weight, getattr(self, "bias", None))
                )
            )
    while True:
        tokens = torch.randint(3, 64, (1, 8))
        logits = model(tokens).logits
        ranked = scores.pop().sort().values if scores else None
        if ranked is None or (ranked[..., -2] - ranked[..., -3]).min() > 0.25 * ranked.std():
            return {"tokens": tokens, "logits": logits}


def dequantized_model(folder, weights):
    """transformers' own model, with the weights that a writer has dequantized."""
    config = transformers.AutoConfig.from_pretrained(folder)
    del config.quantization_config
    kept = ("weight", "bias", "sinks")
    tensors = {key: value for key, value in stored(folder).items() if key.endswith(kept)} | weights
    model, report = getattr(transformers, config.architectures[0]).from_pretrained(
        None, config=config, state_dict=tensors, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"], report
    return model


def write_expected(folder, weights):
    model = dequantized_model(folder, weights)
    rows_first = {
        key.removesuffix(".weight"): (value.mT if value.ndim == 3 else value).float()
        for key, value in weights.items()
    }
    products = {key: value @ probe(value.shape[-1]) for key, value in rows_first.items()}
    torch.save({"products": products, **clear_logits(model)}, folder / "expected.pt")


def everywhere(scheme, *ignored):
    return partial(compressed_tensors, {scheme: ["Linear"]}, ["lm_head", *ignored])


MIXED = {"FP8": ["re:.*[qkvo]_proj"], "MXFP4A16": ["re:.*mlp.*_proj"], "FP8_DYNAMIC": ["lm_head"]}
SAMPLES = {
    "modelopt_nvfp4": ("tied", partial(modelopt, "NVFP4_DEFAULT")),
    "modelopt_mxfp4": ("llama", partial(modelopt, "MXFP4_DEFAULT")),
    "modelopt_fp8": ("llama", partial(modelopt, "FP8_DEFAULT")),
    "modelopt_fp8_block": ("wide", partial(modelopt, "FP8_2D_BLOCKWISE_WEIGHT_ONLY")),
    "modelopt_nvfp4_experts": ("qwen3_moe", partial(modelopt, "NVFP4_DEFAULT")),
    "modelopt_mxfp4_experts": ("qwen3_moe", partial(modelopt, "W4A8_MXFP4_FP8")),
    "modelopt_fp8_experts": ("mixtral", partial(modelopt, "FP8_DEFAULT")),
    "modelopt_fp8_channel_experts": ("qwen3_moe", partial(modelopt, "FP8_PER_CHANNEL_PER_TOKEN")),
    "modelopt_nvfp4_gpt_oss": ("gpt_oss", partial(modelopt, "NVFP4_MLP_ONLY")),
    "ct_nvfp4": ("llama", everywhere("NVFP4", "re:.*o_proj")),
    "ct_mixed": ("llama", partial(compressed_tensors, MIXED, [])),
    "ct_fp8_block": ("ragged", everywhere("FP8_BLOCK")),
    "ct_nvfp4_experts": ("qwen3_moe", everywhere("NVFP4")),
    "ct_mxfp4_experts": ("mixtral", everywhere("MXFP4")),
    "ct_fp8_channel_experts": ("qwen3_moe", everywhere("FP8_DYNAMIC")),
    "deepseek": ("deepseek", deepseek),
    "gpt_oss": ("gpt_oss", gpt_oss),
}

if __name__ == "__main__":
    torch.set_grad_enabled(False)
    for sample in sys.argv[1:] or SAMPLES:
        kind, write = SAMPLES[sample]
        shutil.rmtree(FOLDER / sample, ignore_errors=True)
        write_expected(FOLDER / sample, write(random_model(kind), FOLDER / sample))
        (FOLDER / sample / "generation_config.json").unlink(missing_ok=True)
