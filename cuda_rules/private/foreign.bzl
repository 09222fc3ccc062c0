"""Makes a library of other CUDA rules follow our architecture list, and fit a `cuda_module`."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//cuda_rules:arch/model.bzl", "TOOLKITS", "arch_number", "image_name", "parse_image", "parse_toolkit", "plan", "version_name")
load(":gpu_settings.bzl", "LISTABLE_IMAGES")
load(":providers.bzl", "CudaInfo", "WHOLE")

def archs_flag(images):
    """Spells images for rules_cuda, each with its own virtual target, which it would otherwise guess."""
    return ";".join(["compute_%s:%s" % (arch_number(image[0]), image_name(image)) for image in images])

def listed_images():
    """Puts the list into an attribute, since a transition cannot read the toolchain's default.

    Returns:
        A select() that gives the toolkit's version followed by the listed images.
    """
    words = select({Label("//cuda_rules/toolkits:is_cu%d%d" % each): [version_name(each)] for each in TOOLKITS})
    for name in LISTABLE_IMAGES:
        words += select({Label("//cuda_rules/gpus:" + name): [name], "//conditions:default": []})
    return words

def _images(attr):
    return plan([parse_image(name) for name in attr.listed[1:]], parse_toolkit(attr.listed[0]), attr.min_arch, attr.archs)

def _foreign_library_impl(ctx):
    actual = ctx.attr.actual[0]
    images = _images(ctx.attr)
    own = [each for each in actual[CcInfo].linking_context.linker_inputs.to_list() if each.owner == actual.label]
    objects = [file for each in own for library in each.libraries for file in library.pic_objects or []]
    return [
        DefaultInfo(files = actual[DefaultInfo].files if images else depset()),
        actual[CcInfo] if images else CcInfo(compilation_context = actual[CcInfo].compilation_context),
        CudaInfo(
            label = actual.label,
            layout = WHOLE,
            images = images,
            units = [struct(host_object = file) for file in objects],
            description = None,
            host_linkopts = [flag for each in own for flag in each.user_link_flags],
        ),
    ]

def foreign_library_rule(flag, settings = {}):
    """Returns a rule that builds its `actual` with the other rules' `flag` set from our list, and these `settings`."""
    to_images = transition(
        implementation = lambda _settings, attr: settings | {flag: archs_flag(_images(attr))},
        inputs = [],
        outputs = settings.keys() + [flag],
    )
    return rule(
        implementation = _foreign_library_impl,
        attrs = {
            "actual": attr.label(mandatory = True, providers = [CcInfo], cfg = to_images),
            "archs": attr.string_list(),
            "listed": attr.string_list(),
            "min_arch": attr.string(),
        },
        provides = [CcInfo, CudaInfo],
    )
