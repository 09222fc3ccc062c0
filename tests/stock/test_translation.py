"""From the generators of a made-up package to libraries and modules."""

import shutil
import sys
from pathlib import Path

import pytest

from cuda_rules.arch import Arch, Toolkit
from stock import repository
from stock.errors import StockError
from stock.sources import Sources
from stock.translate import translate
from stock.upstream import Upstream

ARCHS = [Arch.parse(name) for name in ("8.0", "9.0a", "10.0a", "10.3a")]


def describe(folder, archs, edit=lambda package: None):
    package = folder / "with space/flashinfer"
    shutil.copytree(Path(__file__).with_name("made_up") / "flashinfer", package)
    edit(package)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        upstream = Upstream(package, [], Path(sys.executable), folder / "cuda", "made-up")
        return upstream, upstream.catalogues(archs)


@pytest.fixture(scope="module")
def catalogues(tmp_path_factory):
    return describe(tmp_path_factory.mktemp("first"), ARCHS)[1]


def everything(catalogues):
    return translate(catalogues, {spec.name for each in catalogues.values() for spec in each.specs})


def libraries(graph, arch, name):
    (module,) = (each for each in graph.providers[Arch.parse(arch)] if each.name == name)
    by_name = {library.name: library for library in graph.libraries}
    return [by_name[each] for each in module.libraries]


def images(library):
    return {str(gpu): str(image) for gpu, image in library.images.items()}


def test_a_source_is_one_library_for_all_architectures_and_modules(catalogues):
    graph = everything(catalogues)
    kernel, binding = libraries(graph, "8.0", "faulty")
    assert libraries(graph, "10.3a", "faulty") == [kernel, binding]
    assert libraries(graph, "9.0a", "host_only")[0] == binding
    assert images(kernel) == {"8.0": "sm_80", "9.0": "sm_90a", "10.0": "sm_100a", "10.3": "sm_103a"}
    assert images(binding) == {}


def test_options_keep_their_order_and_lose_their_paths(catalogues):
    kernel, _ = libraries(everything(catalogues), "8.0", "faulty")
    assert kernel.compile == (
        "package/data/faulty.cu",
        ("-isystem", "{repository}/package/data/include", '-DGREETING="costs $5"'),
        False,
    )


def test_generated_sources_are_shared_when_their_folders_are_equal(catalogues):
    graph = everything(catalogues)
    assert libraries(graph, "8.0", "tile_best") == libraries(graph, "9.0a", "tile_16")
    assert libraries(graph, "9.0a", "tile_best") != libraries(graph, "9.0a", "tile_16")


def test_no_module_gets_the_image_of_another(catalogues):
    graph = everything(catalogues)
    (family,), (exact,) = (libraries(graph, "10.0a", name) for name in ("family", "exact"))
    assert images(family) == {"10.0": "sm_100f", "10.3": "sm_100f"}
    assert images(exact) == {"10.0": "sm_100a", "10.3": "sm_103a"}


def test_device_linking(catalogues):
    compiles = [each.compile for each in libraries(everything(catalogues), "9.0a", "linked")]
    assert [(each.rdc, "-rdc=true" in each.flags) for each in compiles] == [(True, False)] * 2


def test_what_cannot_be_built_is_listed_with_its_reason(catalogues):
    graph = everything(catalogues)
    expected = {
        "absolute": "holds a path of this machine",
        "gen_download_modules('gemm')": "it downloads files",
        "gen_network_module()": "it uses the network",
        "gen_tool_module()": "it runs python",
        "host_headers": "-I/usr/include is outside the package",
        "in_header": "writes compiled cubins into a header",
        "other_gpu": "it is built for sm_120a",
        "with_nccl": "set FLASHINFER_STOCK_TORCH",
        "with_ptx": "such as PTX",
        "with_torch": "set FLASHINFER_STOCK_TORCH",
    }
    assert sorted(name for name, _ in graph.skipped) == sorted(expected)
    for (name, reason), archs in graph.skipped.items():
        assert expected[name] in reason
        assert archs == ARCHS
    for arch, catalogue in catalogues.items():
        built = {module.name for module in graph.providers[arch]}
        assert built == {spec.name for spec in catalogue.specs} - expected.keys()


@pytest.mark.parametrize("version", ["2.14", " 2.14.0+cu130"])
def test_a_module_that_links_to_pytorch_is_built_for_the_chosen_one(catalogues, version):
    graph = translate(catalogues, {"with_torch", "tile_16"}, version)
    (library,) = libraries(graph, "8.0", "with_torch")
    assert library.torch == "2.14"
    assert not [flag for flag in library.compile.flags if "torch" in flag]
    assert [each.torch for each in libraries(graph, "8.0", "tile_16")] == [""]
    needs = {each.name: each.shared_libraries for each in graph.providers[ARCHS[0]]}
    assert needs == {"tile_16": ("cuda",), "with_torch": ("cuda", "torch")}


def test_a_pytorch_that_is_not_pinned_is_refused(catalogues):
    with pytest.raises(
        StockError, match=r"FLASHINFER_STOCK_TORCH is '2\.1'; use one of 2\.9, 2\.10"
    ):
        translate(catalogues, {"with_torch"}, "2.1")


def test_only_the_module_with_nccl_needs_the_newest_pytorch(catalogues):
    graph = translate(catalogues, {"with_torch", "with_nccl"}, "2.13")
    assert [each.name for each in graph.modules] == ["with_torch"]
    assert ("with_nccl", "it needs FLASHINFER_STOCK_TORCH=2.14") in graph.skipped


def test_a_source_declares_only_the_files_that_it_includes(tmp_path):
    upstream, catalogues = describe(tmp_path, ARCHS[:1])
    (library,) = libraries(everything(catalogues), "8.0", "tile_16")
    own, generated = Sources(upstream.package, catalogues.values()).needed_by(library.compile)
    assert own == {"package/data/include/export.h"}
    assert {Path(each).name for each in generated} == {"size.inc", "tile.cu"}


def test_names_do_not_depend_on_the_selection(catalogues):
    (alone,) = translate({ARCHS[1]: catalogues[ARCHS[1]]}, {"tile_best"}).libraries
    assert [alone.name] == [
        each.name for each in libraries(everything(catalogues), "9.0a", "tile_best")
    ]


def test_the_repository_is_the_same_in_every_folder(tmp_path):
    contents = []
    for folder in (tmp_path / "a", tmp_path / "b"):
        upstream, catalogues = describe(folder, ARCHS[:1])
        root = folder / "repository"
        repository.write(
            root,
            everything(catalogues),
            package=upstream.package,
            catalogues=list(catalogues.values()),
            toolkit=Toolkit(13, 0),
            rows={"x86_64_cu130": ARCHS[:1]},
            header_deps=[],
        )
        files = filter(Path.is_file, root.rglob("*"))
        contents.append({path.relative_to(root): path.read_bytes() for path in files})
    assert Path("wheels/BUILD.bazel") in contents[0]
    assert contents[0] == contents[1]


def test_a_package_that_cannot_be_imported_stops_the_build(tmp_path):
    with pytest.raises(StockError, match=r"(?s)failed for 8\.0.*No module named 'absent'"):
        describe(tmp_path, ARCHS[:1], lambda path: (path / "aot.py").write_text("import absent"))


def test_a_used_module_that_no_generator_names_is_listed_with_the_reason(catalogues):
    graph = translate(catalogues, {"faulty", "own_variant"})
    assert {each.name for held in graph.providers.values() for each in held} == {"faulty"}
    assert graph.skipped["own_variant", "FlashInfer's own wheels for these GPUs lack it"] == ARCHS
