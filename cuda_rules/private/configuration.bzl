"""How the toolkit is chosen."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//cuda_rules:arch/model.bzl", "TOOLKITS", "parse_toolkit", "version_name")

FROM_PLATFORM = "platform"

def _cuda_name(toolkit):
    return "cu%d%d" % toolkit

def _chosen_toolkit_impl(ctx):
    flag = ctx.attr._flag[BuildSettingInfo].value
    toolkit = parse_toolkit(ctx.attr.of_platform if flag == FROM_PLATFORM else flag)
    return [config_common.FeatureFlagInfo(value = version_name(toolkit))]

_chosen_toolkit = rule(
    implementation = _chosen_toolkit_impl,
    attrs = {
        "of_platform": attr.string(),
        "_flag": attr.label(default = "//cuda_rules:toolkit"),
    },
)

def declare_toolkits(name, default):
    """Declares a constraint and a config_setting for every known toolkit.

    Args:
        name: The constraint setting.
        default: The toolkit of a platform that names none.
    """
    names = [_cuda_name(toolkit) for toolkit in TOOLKITS]
    native.constraint_setting(name = name, default_constraint_value = _cuda_name(parse_toolkit(default)))
    _chosen_toolkit(name = "chosen", of_platform = select({cuda: cuda for cuda in names}))
    for cuda, toolkit in zip(names, TOOLKITS):
        native.constraint_value(name = cuda, constraint_setting = name)
        native.config_setting(name = "is_" + cuda, flag_values = {":chosen": version_name(toolkit)})
