"""The rules_cuda adapter, with a cc_library and a flag of our own in rules_cuda's place."""

load("@bazel_skylib//lib:unittest.bzl", "analysistest", "asserts")
load("@bazel_skylib//rules:common_settings.bzl", "string_flag")
load("@rules_cc//cc:defs.bzl", "cc_library")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//cuda_rules:defs.bzl", "CudaModuleInfo", "cuda_module")
load("//cuda_rules/private:foreign.bzl", "foreign_library_rule", "listed_images")  # buildifier: disable=bzl-visibility

_foreign_library = foreign_library_rule(str(Label(":foreign_archs")))

_LIST = {str(Label("//cuda_rules:archs")): "8.0 9.0a 12.0f 12.1"}

def _flag_impl(ctx):
    env = analysistest.begin(ctx)
    asserts.equals(env, ["GOT_THE_FLAG"], analysistest.target_under_test(env)[CcInfo].compilation_context.defines.to_list())
    return analysistest.end(env)

_flag_test = analysistest.make(_flag_impl, config_settings = _LIST)

def _module_impl(ctx):
    env = analysistest.begin(ctx)
    module = analysistest.target_under_test(env)[CudaModuleInfo]
    asserts.equals(env, [(9, 0), (12, 0), (12, 1)], module.whole.gpus)
    asserts.equals(env, module.whole.file, module.per_gpu[(9, 0)].file)
    (link,) = [action for action in analysistest.target_actions(env) if action.mnemonic == "CppLink"]
    asserts.true(env, "link_test.pic.o" in [file.basename for file in link.inputs.to_list()])
    return analysistest.end(env)

_module_test = analysistest.make(_module_impl, config_settings = _LIST)

def foreign_test_suite(name):
    """Declares the tests.

    Args:
        name: Their prefix.
    """
    manual = {"tags": ["manual"]}
    string_flag(name = "foreign_archs", build_setting_default = "")
    native.config_setting(
        name = name + "_expected",
        flag_values = {":foreign_archs": "compute_90a:sm_90a;compute_120f:sm_120f;compute_121:sm_121;compute_121:compute_121"},
    )
    defines = select({name + "_expected": ["GOT_THE_FLAG"], "//conditions:default": []})
    cc_library(name = name + "_actual", srcs = ["link_test.cc"], defines = defines, **manual)
    _foreign_library(name = name + "_wrapped", actual = name + "_actual", listed = listed_images(), min_arch = "9.0", **manual)
    cuda_module(name = name + "_module", deps = [name + "_wrapped"], **manual)
    _flag_test(name = name + "_flag_test", target_under_test = name + "_wrapped")
    _module_test(name = name + "_module_test", target_under_test = name + "_module")
