"""How the toolkit is chosen, and the one configuration per toolkit in which device code is built."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//cuda_rules:arch/model.bzl", "TOOLKITS", "parse_toolkit", "version_name")

FROM_PLATFORM = "platform"

# The value of both flags in the device configuration. Bazel names an output folder after the
# options that differ from the command line, so these must differ from anything a user would pass.
DEVICE = "(device)"

def _cuda_name(toolkit):
    return "cu%d%d" % toolkit

def _chosen_toolkit_impl(ctx):
    flag = ctx.attr._flag[BuildSettingInfo].value
    toolkit = parse_toolkit(ctx.attr.of_platform if flag in [FROM_PLATFORM, DEVICE] else flag)
    return [config_common.FeatureFlagInfo(value = version_name(toolkit))]

_chosen_toolkit = rule(
    implementation = _chosen_toolkit_impl,
    attrs = {
        "of_platform": attr.string(),
        "_flag": attr.label(default = "//cuda_rules:toolkit"),
    },
)

def declare_toolkits(name, default):
    """Declares a constraint, a config_setting and a device platform for every known toolkit.

    Args:
        name: The constraint setting.
        default: The toolkit of a platform that names none.
    """
    names = [_cuda_name(toolkit) for toolkit in TOOLKITS]
    native.constraint_setting(name = name, default_constraint_value = default)
    _chosen_toolkit(name = "chosen", of_platform = select({cuda: cuda for cuda in names}))
    for cuda, toolkit in zip(names, TOOLKITS):
        native.constraint_value(name = cuda, constraint_setting = name)
        native.config_setting(name = "is_" + cuda, flag_values = {":chosen": version_name(toolkit)})
        native.platform(
            name = "device_" + cuda,
            constraint_values = [Label("@platforms//cpu:x86_64"), Label("@platforms//os:linux"), cuda],
        )

def device_platform():
    """Selects the platform on which the chosen toolkit's device code is built."""
    return select({
        Label("//cuda_rules/toolkits:is_" + _cuda_name(toolkit)): str(Label("//cuda_rules/toolkits:device_" + _cuda_name(toolkit)))
        for toolkit in TOOLKITS
    })

_ARCHS = str(Label("//cuda_rules:archs"))
_TOOLKIT = str(Label("//cuda_rules:toolkit"))

def _to_device_impl(_settings, attr):
    return {"//command_line_option:platforms": [attr.device_platform], _ARCHS: DEVICE, _TOOLKIT: DEVICE}

# Forgets the CPU and the architecture list, so that all builds with one toolkit share device actions.
to_device = transition(
    implementation = _to_device_impl,
    inputs = [],
    outputs = ["//command_line_option:platforms", _ARCHS, _TOOLKIT],
)
