"""The options that nvcc gets, and those that a target may not give it."""

NVCC_FLAGS = ["-std=c++17", "--expt-relaxed-constexpr", "--compress-mode=size", "-Xfatbin=-compress-all"]

MODE_FLAGS = {"dbg": ["-g", "-G"], "fastbuild": [], "opt": ["-O3", "-DNDEBUG"]}

_ARCHITECTURES = "it chooses architectures; use min_arch or archs on the target, or --//cuda_rules:archs"
_HIDDEN = "it hides options from the rules; write them out in copts"
_DEVICE_LINK = "it changes how device code is linked; use rdc = True"

_REFUSED = {
    name: reason
    for reason, names in {
        _ARCHITECTURES: "arch gpu-architecture code gpu-code gencode generate-code gpu-name image image2 image3",
        _DEVICE_LINK: "rdc relocatable-device-code dc device-c dlto dlink-time-opt",
        _HIDDEN: "optf options-file",
    }.items()
    for name in names.split(" ")
}

def _check(option):
    if option.startswith(("-D", "-U", "-I")) and " -" not in option:
        return

    # Options may sit inside others, as in -Xptxas=-v,-arch=sm_90a.
    for separator in ["=", ",", "\"", "'", "\t", "\n"]:
        option = option.replace(separator, " ")
    for word in option.split(" "):
        if word.startswith("-") and word.lstrip("-") in _REFUSED:
            fail("copts may not hold '%s': %s" % (word, _REFUSED[word.lstrip("-")]))

def nvcc_flags(ctx):
    """Returns the defaults followed by a target's own options, which therefore win.

    Args:
        ctx: A rule with the attributes of `cuda_library`.

    Returns:
        A list of options.
    """
    for option in ctx.attr.copts + ctx.attr.host_copts + ctx.attr.ptxasopts + ctx.attr.linkopts:
        _check(option)
    own_standard = any([option.startswith(("-std", "--std")) for option in ctx.attr.copts])
    defaults = [flag for flag in NVCC_FLAGS if not (own_standard and flag.startswith("-std"))]
    host = ["-Xcompiler=" + option.replace(",", "\\,") for option in ctx.attr.host_copts]
    ptxas = ["-Xptxas=" + option for option in ctx.attr.ptxasopts]
    return defaults + MODE_FLAGS[ctx.var["COMPILATION_MODE"]] + host + ptxas + ctx.attr.copts
