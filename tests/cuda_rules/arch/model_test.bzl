"""The model as Starlark runs it. test_model.py goes further, in Python."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//cuda_rules:arch/model.bzl", "best_image", "image_name", "parse_image", "parse_list", "parse_toolkit", "plan", "runs_on")

def _planned(text, toolkit = (13, 0), **kernel):
    return " ".join([image_name(image) for image in plan(parse_list(text, toolkit), toolkit, **kernel)])

def _ptx_policy_impl(ctx):
    env = unittest.begin(ctx)
    asserts.equals(env, "sm_80 sm_90a sm_100 compute_100", _planned("8.0 9.0a 10.0"))
    asserts.equals(env, "sm_80 sm_90 sm_100 sm_120 compute_120", _planned("12.0 8.0 10.0 9.0"))
    asserts.equals(env, "compute_90 sm_90a", _planned("9.0a"))
    asserts.equals(env, "sm_89 compute_89 sm_90a sm_120f sm_121a", _planned("8.9 9.0a 12.0f 12.1a"))
    asserts.equals(env, "compute_90 sm_90a", _planned("7.5 9.0a", min_arch = "8.0"))
    return unittest.end(env)

def _spellings_impl(ctx):
    env = unittest.begin(ctx)
    for text in ["8.0;9.0a+PTX", " 'SM_80' ,\tsm90A +ptx\r\n", "“80-real 90a 90-virtual 8.0”", "[\"sm_80\", \"90a\", \"compute_90\"]"]:
        asserts.equals(env, "sm_80 compute_90 sm_90a", _planned(text), text)
    asserts.equals(env, "sm_87 sm_100 sm_120 compute_120", _planned("Ampere+Tegra;Blackwell+PTX", toolkit = (12, 8)))
    asserts.equals(env, "sm_75 sm_80 sm_90 sm_100 sm_110 sm_120 compute_120", _planned("all-major"))
    for text in ["13.0", " 13.0.88", "CU130"]:
        asserts.equals(env, (13, 0), parse_toolkit(text))
    return unittest.end(env)

def _specialised_impl(ctx):
    env = unittest.begin(ctx)
    asserts.equals(env, "sm_100f", _planned("9.0a 10.0a 10.3a", archs = ["10.0f", "11.0f"]))
    asserts.equals(env, "sm_100a", _planned("10.0a", toolkit = (12, 8), archs = ["10.0f", "11.0f"]))
    asserts.equals(env, "", _planned("8.0", archs = ["9.0a"]))
    return unittest.end(env)

def _runs_on_impl(ctx):
    env = unittest.begin(ctx)
    asserts.true(env, runs_on(parse_image("10.0f"), (10, 7)))
    asserts.false(env, runs_on(parse_image("10.0f"), (10, 1)))
    asserts.false(env, runs_on(parse_image("8.0"), (8, 7)))
    asserts.true(env, runs_on(parse_image("compute_90"), (12, 1)))
    asserts.equals(env, "sm_121a", image_name(best_image(parse_list("12.1a 12.0f 8.0+PTX", (13, 0)), (12, 1))))
    return unittest.end(env)

_ptx_policy_test = unittest.make(_ptx_policy_impl)
_spellings_test = unittest.make(_spellings_impl)
_specialised_test = unittest.make(_specialised_impl)
_runs_on_test = unittest.make(_runs_on_impl)

def model_test_suite(name):
    unittest.suite(name, _ptx_policy_test, _spellings_test, _specialised_test, _runs_on_test)
