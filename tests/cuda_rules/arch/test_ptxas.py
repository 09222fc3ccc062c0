"""The model against a pinned ptxas."""

import re
import subprocess

from cuda_rules import arch
from tests import tools

PTXAS = tools.path("PTXAS")
TOOLKIT = arch.Toolkit.parse(re.search(r"release ([\d.]+)", tools.run(PTXAS, "--version"))[1])
TARGETS = arch.targets(TOOLKIT)


def assemble(source, target):
    command = [PTXAS, f"--gpu-name=sm_{target.number}", source, "-o", source.with_suffix(".cubin")]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_ptxas_knows_the_same_targets():
    known = set(re.findall(r"'sm_(\w+)'", tools.run(PTXAS, "--help")))
    before_volta = {number for number in known if re.fullmatch(r"[56]\d", number)}
    assert known - before_volta == {target.number for target in TARGETS}


def test_ptxas_agrees_on_every_pair(tmp_path):
    source = tmp_path / "kernel.ptx"
    source.write_text(".version 99.0\n.target sm_80\n")
    version = re.search(r"current version is '([\d.]+)'", assemble(source, TARGETS[-1]).stderr)[1]

    disagreements = []
    for virtual in TARGETS:
        source.write_text(f".version {version}\n.target sm_{virtual.number}\n.address_size 64\n")
        for target in TARGETS:
            if (assemble(source, target).returncode == 0) != arch.compiles_for(virtual, target):
                disagreements.append(f"{virtual} for {target}")
    assert not disagreements
