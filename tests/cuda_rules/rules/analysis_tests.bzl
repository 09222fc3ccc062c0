"""What the rules decide and refuse before anything is compiled."""

load("@bazel_skylib//lib:unittest.bzl", "analysistest", "asserts")
load("//cuda_rules:arch/model.bzl", "image_name")
load("//cuda_rules:defs.bzl", "CudaModuleInfo", "cuda_library", "cuda_module")

_ARCHS = str(Label("//cuda_rules:archs"))
_TOOLKIT = str(Label("//cuda_rules:toolkit"))

def _refusal_impl(ctx):
    env = analysistest.begin(ctx)
    asserts.expect_failure(env, ctx.attr.message)
    return analysistest.end(env)

def _refusal(settings):
    return analysistest.make(_refusal_impl, expect_failure = True, attrs = {"message": attr.string()}, config_settings = settings)

_refusal_test = _refusal({})
_conditional_ptx_test = _refusal({_ARCHS: "8.0 compute_90a"})
_old_toolkit_test = _refusal({_ARCHS: "12.0f", _TOOLKIT: "cu128"})
_unpinned_toolkit_test = _refusal({_TOOLKIT: "12.6", "//command_line_option:platforms": [str(Label("//bazel/platforms:aarch64"))]})

def _module_impl(ctx):
    env = analysistest.begin(ctx)
    module = analysistest.target_under_test(env)[CudaModuleInfo]

    def images(form):
        return [" ".join([image_name(image) for image in each]) for each in form.kernels.values()]

    asserts.equals(env, ["sm_80 compute_80 sm_90a sm_120f sm_121a"], images(module.whole))
    asserts.equals(env, [(8, 0), (9, 0), (12, 0), (12, 1)], module.whole.gpus)
    asserts.equals(env, ["sm_80 compute_80"], images(module.per_gpu[(8, 0)]))
    asserts.equals(env, ["sm_121a"], images(module.per_gpu[(12, 1)]))

    # Only the audit makes a file that is handed out, and no form of a module compiles anything.
    makers = {file: action.mnemonic for action in analysistest.target_actions(env) for file in action.outputs.to_list()}
    for form in [module.whole] + module.per_gpu.values():
        asserts.equals(env, "CudaAudit", makers[form.file])
    asserts.equals(env, [], [name for name in makers.values() if name in ["CudaDevice", "CudaHost", "CudaImage"]])
    return analysistest.end(env)

_module_test = analysistest.make(_module_impl, config_settings = {_ARCHS: "12.1a 12.0f 9.0a 8.0 7.5"})

def _unserved_impl(ctx):
    env = analysistest.begin(ctx)
    target = analysistest.target_under_test(env)
    asserts.equals(env, None, target[CudaModuleInfo].whole)
    asserts.equals(env, ["7.5 //tests/cuda_rules/rules:portable: no image\n"], [each.content for each in analysistest.target_actions(env)])
    return analysistest.end(env)

_unserved_test = analysistest.make(_unserved_impl, config_settings = {_ARCHS: "7.5"})

def _subject(rule, name, **attrs):
    rule(name = name, tags = ["manual"], **attrs)
    return name

def _library(name, **attrs):
    return _subject(cuda_library, name, srcs = ["defines.cu"], **attrs)

def analysis_test_suite(name):
    """Declares the tests.

    Args:
        name: Their prefix.
    """
    portable = _library("portable", min_arch = "8.0")
    module = _subject(cuda_module, "module", deps = [portable])
    _module_test(name = name + "_module", target_under_test = module)
    _unserved_test(name = name + "_unserved", target_under_test = module)
    _conditional_ptx_test(name = name + "_conditional_ptx", target_under_test = portable, message = "write '9.0a 9.0+PTX'")
    _old_toolkit_test(name = name + "_old_toolkit", target_under_test = portable, message = "'12.0f': CUDA 12.8 cannot compile it")
    _unpinned_toolkit_test(name = name + "_unpinned_toolkit", target_under_test = portable, message = "CUDA 12.6 is not pinned for this CPU")

    for index, (attrs, message) in enumerate([
        ({"copts": ["-arch=sm_90a"]}, "copts may not hold '-arch'"),
        ({"copts": ["-gencode", "arch=compute_90a,code=compute_90a"]}, "copts may not hold '-gencode'"),
        ({"copts": ["-DX --generate-code arch=compute_90a,code=compute_90a"]}, "copts may not hold '--generate-code'"),
        ({"copts": ["--gpu-architecture", "compute_120f"]}, "use min_arch or archs"),
        ({"copts": ["-Xfatbin=-64,--image3=kind=ptx,sm=90a,file=x.ptx"]}, "copts may not hold '--image3'"),
        ({"copts": ["--options-file=flags.txt"]}, "write them out in copts"),
        ({"copts": ["--keep"]}, "copts may not hold '--keep': Bazel keeps only"),
        ({"copts": ["-lcublas"]}, "copts may not hold '-lcublas': it is for the link"),
        ({"copts": ["-Xptxas", "-v", "-x", "c++"]}, "copts may not hold '-x'"),
        ({"copts": ["--cudart", "dynamic"]}, "copts may not hold '--cudart=dynamic'"),
        ({"ptxasopts": ["-arch=sm_90a"]}, "ptxasopts may not hold '-arch'"),
        ({"archs": ["compute_90a"]}, "'compute_90a': archs names cubins"),
        ({"min_arch": "9.0a"}, "write archs = [\"9.0a\"]"),
        ({"archs": ["9.0a"], "min_arch": "8.0"}, "not both"),
    ]):
        subject = _library("refused_%d" % index, **attrs)
        _refusal_test(name = "%s_%s" % (name, subject), target_under_test = subject, message = message)
