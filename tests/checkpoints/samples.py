"""The stored checkpoints, which `write_samples` made, and what they should give."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

FOLDER = Path(__file__).with_name("written")
NAMES = sorted(path.parent.name for path in FOLDER.glob("*/expected.pt"))


def probe(length):
    """A fixed matrix of signs, [length, 2]. A weight's product with it depends on every element."""
    return 1.0 - 2 * (torch.arange(2 * length).square() % 101 % 2).view(-1, 2)


def expected(name):
    return torch.load(FOLDER / name / "expected.pt")


def stored(folder):
    files = sorted(Path(folder).glob("*.safetensors"))
    return {key: tensor for file in files for key, tensor in load_file(file).items()}


def assert_same_tensors(*folders):
    first, second = (
        # transformers keeps some routers in float32.
        {key: each.float() if ".gate." in key else each for key, each in stored(folder).items()}
        for folder in folders
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def error(actual, wanted):
    return float((actual.float().cpu() - wanted.float().cpu()).norm() / wanted.float().norm())


def altered(name, folder, tensors=None, **settings):
    """Copies a sample into one file. ``tensors`` edits them in place, and settings are replaced."""
    content = stored(FOLDER / name)
    if tensors:
        tensors(content)
    save_file(content, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((FOLDER / name / "config.json").read_text())
    config["quantization_config"] |= settings
    (folder / "config.json").write_text(json.dumps(config))
    return folder
