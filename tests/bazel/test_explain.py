from bazel.modules import spec
from bazel.modules.explain import explain
from cuda_rules import arch

TOOLKIT = arch.Toolkit(13, 0)


def module(name, min_arch=None, archs=()):
    binding = spec.Unit("//binding", [], False, None, [], [], [])
    kernel = spec.Unit(f"//{name}", [], True, min_arch, list(archs), [], [])
    return spec.Module(name, spec.ROOT, [binding, kernel], [], [], [], [])


def test_explanation():
    modules = [module("portable", "8.0"), module("sm100", archs=["10.0f"])]
    assert explain(modules, arch.parse_list("7.5 8.9 9.0a", TOOLKIT), TOOLKIT).splitlines() == [
        "portable:",
        "  //portable: sm_89 compute_89 sm_90a",
        "  not served: 7.5 8.0 8.6 8.7 8.8",
        "  served by sm_89: 8.9",
        "  served by sm_90a: 9.0",
        "  served by compute_89: 10.0 10.3 11.0 12.0 12.1",
        "",
        "sm100: left out, since it serves no listed GPU",
    ]


def test_a_family_module_is_owed_to_every_listed_member():
    listed = arch.parse_list("9.0a 10.3a", TOOLKIT)
    served = [
        gpu
        for gpu in arch.listed_gpus(listed)
        if module("m", archs=["10.0f"]).serves(listed, TOOLKIT, gpu)
    ]
    assert served == [(10, 3)]
