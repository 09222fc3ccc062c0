"""The options that the compilers get, and those that a target may not give them."""

load(":compiler.bzl", "compile_flags")
load(":recipe.bzl", "expanded")
load(":toolchain.bzl", "toolchain_of")

_STANDARD = "-std=c++17"
_SETS_STANDARD = ("-std=", "--std=")
_DEFAULTS = ["--expt-relaxed-constexpr", "--compress-mode=size", "-Xfatbin=-compress-all"]

NVCC_FLAGS = [_STANDARD] + _DEFAULTS

MODE_FLAGS = {"dbg": ["-g", "-G"], "fastbuild": [], "opt": ["-O3", "-DNDEBUG"]}

_REFUSED = {
    name: reason
    for reason, names in {
        "it chooses architectures; use min_arch or archs on the target, or --//cuda_rules:archs": "arch gpu-architecture code gpu-code gencode generate-code gpu-name image image2 image3",
        "it changes how device code is linked; use rdc = True": "rdc relocatable-device-code dc device-c dw device-w dlink device-link",
        "the rules have no link-time optimisation and no device runtime": "dlto dlink-time-opt lto gen-opt-lto ewp extensible-whole-program cudadevrt reloc-ptx relocatable-ptx",
        "it hides options from the rules; write them out in copts": "optf options-file",
    }.items()
    for name in names.split(" ")
}

# These mean something else to the programs behind -Xcompiler and the like.
_REFUSED_TO_NVCC = {
    name: reason
    for reason, names in {
        "it asks for something other than an object": "cuda cubin fatbin ptx optix-ir ltoir E preprocess M generate-dependencies MM generate-nonsystem-dependencies link lib run run-args clean clean-targets dryrun fdevice-syntax-only code-ls list-gpu-code arch-ls list-gpu-arch h help V version tile-only tilebc tilecubin tilefatbin concat",
        "Bazel keeps only the files that a rule declares": "o output-file odir output-directory keep keep-dir save-temps objtemp objdir-as-tempdir time fdevice-time-trace MD generate-dependencies-with-compile MMD generate-nonsystem-dependencies-with-compile MF dependency-output MP generate-dependency-targets MT dependency-target-name",
        "it is for the link; use deps, host_linkopts or, with rdc, linkopts": "l library L library-path Xlinker linker-options Xnvlink nvlink-options Xarchive archive-options shared nodlink no-device-link r relocatable-link host-relocatable-link hls host-linker-script aug-hls augment-host-linker-script",
        "the platform chooses the toolkit and the host compiler": "ccbin compiler-bindir arbin archiver-binary ldir libdevice-directory target-dir target-directory",
        "every source is CUDA; use cuda_host_library for C++": "x",
        "the compiler reads preprocessed text, not the source; use -lineinfo": "src-in-ptx source-in-ptx",
        "the rules run nvcc's steps themselves; Bazel's --subcommands shows their options": "v verbose v2 verbose2",
        "it adds a step that the rules cannot run": "enable-tile prune",
    }.items()
    for name in names.split(" ")
}

def _refuse(attribute, word, reason):
    fail("%s may not hold '%s': %s" % (attribute, word, reason))

def check_options(attribute, options):
    """Refuses options that would change a library's images.

    Args:
        attribute: Where they come from.
        options: Options for any of the compilers.
    """
    for option in options:
        if option.startswith(("-D", "-U", "-I")) and " -" not in option:
            continue

        # Options may sit inside others, as in -Xptxas=-v,-arch=sm_90a.
        for separator in ["=", ",", "\"", "'", "\t", "\n"]:
            option = option.replace(separator, " ")
        for word in option.split(" "):
            if word.startswith("-") and word.lstrip("-") in _REFUSED:
                _refuse(attribute, word, _REFUSED[word.lstrip("-")])

def _name(option):
    """Returns an nvcc option's name. A few take their value with nothing between, as in `-lm`."""
    name = option.partition("=")[0].lstrip("-") if option.startswith("-") else ""
    if name[:1] == "t" and name[1:].isdigit():
        return "t"
    if option.startswith(("-L", "-l")) and name not in _REFUSED_TO_NVCC and name != "lineinfo":
        return name[0]
    return name

def _read_copts(copts):
    """Returns the options that go to nvcc, their names, and by name those that the rules act on."""
    passed, names, taken, waiting = [], [], {}, None
    for option in copts:
        if option.startswith(("-D", "-I")) and not waiting:  # Most are, and this saves time.
            passed.append(option)
            continue
        name = _name(option)
        if waiting:
            taken[waiting], waiting = option, None
        elif passed and "=" not in passed[-1] and (passed[-1].startswith("-X") or passed[-1].endswith("-options")):
            passed.append(option)  # Another program's option.
        elif name in ["t", "threads", "cudart"]:  # Bazel runs the architectures side by side anyway.
            taken[name] = option.partition("=")[2]
            waiting = name if option.lstrip("-") == name else None
        elif name in _REFUSED_TO_NVCC:
            _refuse("copts", option, _REFUSED_TO_NVCC[name])
        else:
            passed.append(option)
            names.append(name)
    return passed, names, taken

def _standards(flags):
    return [flag for flag in flags if flag.startswith(_SETS_STANDARD)]

def _nvcc_standard(flag):
    """Spells the host compiler's `-std=gnu++2a` for nvcc."""
    year = flag.rpartition("+")[2]
    return "-std=c++" + {"0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23"}.get(year, year)

def _command(cc, cc_flags, nvcc_flags = [], images = [], cutlass_pdl = False, cudart = "shared"):
    return struct(
        archs = {arch: None for arch, _ in images}.keys(),
        cc = cc,
        cc_flags = cc_flags,
        cudart = cudart,
        cutlass_pdl = cutlass_pdl,
        images = images,
        nvcc_flags = nvcc_flags,
    )

def cpp_command(ctx, cc):
    """Returns what `cuda_command` does, for a source that the host compiler takes alone."""
    return _command(cc, compile_flags(cc, ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + expanded(ctx, ctx.attr.copts)))

def read_options(ctx):
    """Checks and reads a `cuda_library`'s own options, for `cuda_command`.

    Args:
        ctx: The library.

    Returns:
        A struct of the `copts` for nvcc, their `names`, and `cudart`.
    """
    for attribute in ["copts", "host_copts", "ptxasopts", "linkopts"]:
        check_options(attribute, getattr(ctx.attr, attribute))
    copts, names, taken = _read_copts(expanded(ctx, ctx.attr.copts))
    cudart = taken.get("cudart", "shared")
    if cudart not in ["none", "shared", "static"]:
        _refuse("copts", "--cudart=" + cudart, "the choices are none, shared and static")
    return struct(copts = copts, cudart = cudart, names = names)

def cuda_command(ctx, own, cc, images):
    """Gathers the options for a library's sources. As in cc_library, later ones win.

    Args:
        ctx: A `cuda_library`.
        own: From `read_options`.
        cc: From `host_compiler`.
        images: The images to make, in numeric order.

    Returns:
        A struct of `cc` and its `cc_flags`, `nvcc_flags`, the `images` and their `archs`,
        `cutlass_pdl`, and `cudart`, the kind of runtime to link.
    """
    host_copts = expanded(ctx, ctx.attr.host_copts)
    command_line = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts

    # nvcc would put -O3 and -DNDEBUG after the user's options, and only hands them to the host compiler.
    mode = ctx.var["COMPILATION_MODE"]
    for_host, for_nvcc = (MODE_FLAGS[mode], []) if mode == "opt" else ([], MODE_FLAGS[mode])
    cc_flags = compile_flags(cc, for_host + command_line)

    # Both compilers must read the same language. CUDA's own libraries need C++17.
    asked = [flag for flag in _standards(cc_flags) if "++2" in flag] + _standards(command_line + host_copts)
    cc_flags = [flag for flag in cc_flags if not flag.startswith(_SETS_STANDARD)]
    standard = []
    if "std" not in own.names:
        standard = [_nvcc_standard(asked[-1]) if asked else _STANDARD]
        cc_flags += asked[-1:]

    own_mode = "compress-mode" in own.names or "no-compress" in own.names
    defaults = _DEFAULTS if toolchain_of(ctx).version >= (12, 8) else [flag for flag in _DEFAULTS if _name(flag) != "compress-mode"]
    nvcc_flags = (
        standard +
        [flag for flag in defaults if not (own_mode and "compress" in flag)] +
        for_nvcc +
        ["-Xcompiler=" + option.replace(",", "\\,") for option in host_copts] +
        ["-Xptxas=" + option for option in expanded(ctx, ctx.attr.ptxasopts)] +
        own.copts
    )
    return _command(cc, cc_flags, nvcc_flags, images, ctx.attr.cutlass_pdl, own.cudart)
