"""The model against a pinned ptxas and nvcc."""

import re
import subprocess

import pytest

from cuda_rules import arch
from tests import tools

PTXAS = tools.path("PTXAS")
TOOLKIT = arch.Toolkit.parse(re.search(r"release ([\d.]+)", tools.run(PTXAS, "--version"))[1])
TARGETS = arch.targets(TOOLKIT)


def assemble(source, target):
    command = [PTXAS, f"--gpu-name=sm_{target.number}", source, "-o", source.with_suffix(".cubin")]
    for _ in range(3):  # ptxas 13.4 crashes in rare runs, which is neither a yes nor a no.
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode >= 0:
            break
    return result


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


@pytest.mark.parametrize("name", ["all", "all-major"])
def test_nvcc_reads_a_name_alike(name):
    command = [tools.path("NVCC"), f"-arch={name}", "-ccbin", tools.path("CXX"), "--dryrun"]
    steps = subprocess.run([*command, "-c", "a.cu"], capture_output=True, text=True, check=True)
    images = {
        f"{'sm' if kind == 'elf' else 'compute'}_{number}"
        for kind, number in re.findall(r"kind=(\w+),sm=(\d+)", steps.stderr)
        if int(number) >= 70
    }
    assert images == set(map(str, arch.parse_list(name, TOOLKIT)))
