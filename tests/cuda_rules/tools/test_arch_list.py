"""Whose reading of the list of architectures makes a module for one GPU keep every image."""

import pytest

from cuda_rules.tools import arch_list

READS = "int list[] = {__CUDA_ARCH_LIST__};"


def names_list(folder, files):
    text = ""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
        text += f'# 1 "{folder / name}" 1\n'
    return arch_list._names_list(text.encode(), ["cc", arch_list.OPTION + "800,900"])


LIBRARIES = {
    "cccl/cub/util_namespace.cuh": READS,
    "cccl/cub/util_device.cuh": READS,
    "cccl/thrust/detail/config/namespace.h": READS,
}


def test_cub_and_thrust_do_not_count(tmp_path):
    assert not names_list(tmp_path, {**LIBRARIES, "kernel.cu": ""})


@pytest.mark.parametrize("name", ["kernel.cu", "rocket/thrust/model.cuh", "cub/sort.cu"])
def test_a_projects_own_file_counts_in_a_folder_of_any_name(tmp_path, name):
    assert names_list(tmp_path, {**LIBRARIES, name: READS})
