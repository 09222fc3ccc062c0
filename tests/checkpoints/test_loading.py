"""`load_checkpoint`, and the schemes that it takes."""

import copy
import json
import shutil

import pytest
import torch
from accelerate import init_empty_weights
from transformers import AutoConfig, AutoModelForCausalLM

from flashinfer_gemm.checkpoints import CheckpointError, load_checkpoint
from flashinfer_gemm.checkpoints.scheme import read_scheme
from tests.checkpoints.samples import FOLDER, altered, error, expected


def empty_model(name):
    config = AutoConfig.from_pretrained(FOLDER / name)
    with init_empty_weights():
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.tie_weights()
    return model.eval()


@pytest.fixture
def sharded(tmp_path):
    for file in (FOLDER / "modelopt_nvfp4").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    return tmp_path


@pytest.mark.parametrize("name", ["modelopt_nvfp4", "ct_mixed", "deepseek", "gpt_oss"])
def test_logits_are_the_writers(name, capsys):
    model, wanted = empty_model(name), expected(name)
    assert load_checkpoint(model, FOLDER / name, "cpu") == []
    assert "100%" in capsys.readouterr().err
    assert error(model(wanted["tokens"]).logits, wanted["logits"]) < 0.02


def test_experts_that_are_a_list_of_modules():
    model, path = empty_model("deepseek"), "model.layers.0.mlp"
    block = model.get_submodule(path)
    block.experts = torch.nn.ModuleList(copy.deepcopy(block.shared_experts) for _ in range(4))
    whole, x = empty_model("deepseek"), torch.randn(3, 128)
    for each in (model, whole):
        assert load_checkpoint(each, FOLDER / "deepseek", "cpu") == []
    wanted = whole.get_submodule(path).experts(x, torch.full((3, 1), 2), torch.ones(3, 1))
    assert error(block.experts[2](x), wanted) < 1e-5


def test_an_old_modelopt_checkpoint_with_tied_weights(sharded):
    (sharded / "config.json").write_text("{}")
    model = empty_model("modelopt_nvfp4")
    load_checkpoint(model, sharded, "cpu", progress=False)
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert model.model.layers[0].mlp.up_proj.weight.tokens == "nvfp4"


def test_unused_tensors_are_named_and_missing_ones_refused(tmp_path):
    model = empty_model("ct_nvfp4")
    before = str(model)
    altered("ct_nvfp4", tmp_path, lambda tensors: tensors.pop("model.norm.weight"))
    with pytest.raises(CheckpointError, match=r"model\.norm\.weight is missing"):
        load_checkpoint(model, tmp_path, "cpu")
    assert str(model) == before
    altered("ct_nvfp4", tmp_path, lambda tensors: tensors.update(extra=torch.ones(1)))
    assert load_checkpoint(model, tmp_path, "cpu") == ["extra"]


def test_a_buffer_that_nothing_would_fill_is_refused():
    with pytest.raises(CheckpointError, match="inv_freq is on the meta device"):
        load_checkpoint(empty_model("ct_nvfp4").to("meta"), FOLDER / "ct_nvfp4", "cpu")


@pytest.mark.parametrize("pattern", ["model-00002-*", "config.json", "*.index.json"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs", b"[]", slice(-9)])
def test_a_damaged_file_is_refused_by_name(sharded, pattern, content):
    (file,) = sharded.glob(pattern)
    file.write_bytes(file.read_bytes()[content] if isinstance(content, slice) else content)
    with pytest.raises(CheckpointError, match=file.name):
        load_checkpoint(empty_model("modelopt_nvfp4"), sharded, "cpu")


def test_a_shard_that_is_absent_or_another_is_refused_by_name(sharded):
    first, second = sorted(sharded.glob("*.safetensors"))[:2]
    second.unlink()
    with pytest.raises(CheckpointError, match=second.name):
        load_checkpoint(empty_model("modelopt_nvfp4"), sharded, "cpu")
    shutil.copy(first, second)
    with pytest.raises(CheckpointError, match=f"{second.name}: .* is missing"):
        load_checkpoint(empty_model("modelopt_nvfp4"), sharded, "cpu")


def compressed(weights=(), **settings):
    config = json.loads((FOLDER / "ct_fp8_block" / "config.json").read_text())[
        "quantization_config"
    ]
    for group in config["config_groups"].values():
        group["weights"].update(weights)
    return config | settings


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"quant_method": "gptq"}, "method gptq"),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4_SVD"}, "NVFP4_SVD"),
        ({"quantization": {"quant_algo": "W4A16_AWQ"}}, "W4A16_AWQ"),
        ({"quantization": {"quant_algo": "W4A8_NVFP4_FP8"}}, "W4A8_NVFP4_FP8"),  # Blocks of 32.
        ({"quant_method": "fp8", "fmt": "e5m2"}, "e5m2"),
        ({"quant_method": "fp8", "weight_block_size": [64, 64]}, r"blocks of \[64, 64\]"),
        (compressed({"block_structure": [32, 128]}), r"blocks of \[32, 128\]"),
        (compressed({"type": "int"}), "type=int"),
        (compressed({"symmetric": False}), "symmetric=False"),
        (compressed({"num_bits": 6, "strategy": "group", "group_size": 32}), "num_bits=6"),
        (compressed(transform_config={"config_groups": {"u": {}}}), "transform_config"),
        (compressed(sparsity_config={"format": "sparse-24-bitmask"}), "sparse-24-bitmask"),
        (compressed(config_groups={"group_0": {}}), "quantization_config: .*targets"),
    ],
)
def test_a_scheme_that_is_lacking_is_refused_by_name(config, message):
    with pytest.raises(CheckpointError, match=message):
        read_scheme(config)


def test_modelopt_names_a_scheme_for_each_layer():
    layers = {"a.up": {"quant_algo": "FP8"}, "a.down": {"quant_algo": "NVFP4"}}
    settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    scheme = read_scheme({"quant_method": "modelopt", **settings})
    assert [scheme.tokens(f"{name}.weight") for name in layers] == ["fp8_tensor", "nvfp4"]
