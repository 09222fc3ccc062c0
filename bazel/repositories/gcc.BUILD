load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@flashinfer_bazel//bazel/toolchains:host_flags.bzl", "CXX_FLAGS", "OPT_FLAGS")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")

package(default_visibility = ["//visibility:public"])

TRIPLE = "{cpu}-conda-linux-gnu"

ROOT = package_relative_label(":toolchain").workspace_root

GCC = glob(["lib/gcc/*/*/libgcc.a"])[0].rpartition("/")[0]

filegroup(
    name = "driver",
    srcs = ["bin/%s-gcc" % TRIPLE] + glob(["lib/libz*.so.1"]),
)

filegroup(
    name = "assembler",
    srcs = [
        TRIPLE + "/bin/as",
        ":driver",
    ],
)

filegroup(
    name = "compiler_files",
    srcs = [":assembler"] + glob([
        "libexec/gcc/*/*/cc1",
        "libexec/gcc/*/*/cc1plus",
        GCC + "/include*/**",
        TRIPLE + "/sysroot/usr/include/**",
    ]),
)

filegroup(
    name = "linker_files",
    srcs = [
        TRIPLE + "/bin/ld",
        ":driver",
    ] + glob([
        "libexec/gcc/*/*/collect2",
        "libexec/gcc/*/*/liblto_plugin.so",
        GCC + "/crt*.o",
        GCC + "/libgcc*",
        GCC + "/libstdc++.so",
        GCC + "/libstdc++_*",
        TRIPLE + "/sysroot/lib*/*.so*",
        TRIPLE + "/sysroot/usr/lib*/*.*",
    ]),
)

filegroup(
    name = "binutils",
    srcs = [":driver"] + [
        "bin/%s-%s" % (TRIPLE, tool)
        for tool in [
            "ar",
            "objcopy",
            "strip",
        ]
    ],
)

filegroup(
    name = "all_files",
    srcs = [
        ":binutils",
        ":compiler_files",
        ":linker_files",
    ],
)

alias(
    name = "g++",
    actual = "bin/%s-g++" % TRIPLE,
)

# What an emulator needs to run this CPU's programs.
filegroup(
    name = "runtime_libraries",
    srcs = glob([
        GCC + "/libgcc_s.so.1",
        GCC + "/libstdc++.so.6",
        TRIPLE + "/sysroot/lib*/*.so*",
    ]),
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "glibc_2.28",
    abi_version = "gcc",
    builtin_sysroot = "%s/%s/sysroot" % (ROOT, TRIPLE),
    compiler = "gcc",
    cpu = "{cpu}",
    cxx_builtin_include_directories = [
        "%s/%s" % (ROOT, GCC),
        "%sysroot%/usr/include",
    ],
    cxx_flags = CXX_FLAGS,
    dbg_compile_flags = ["-g"],
    host_system_name = "x86_64-conda-linux-gnu",
    link_flags = [
        "-no-canonical-prefixes",
        "-Wl,-z,relro,-z,now,-z,noexecstack",
    ],
    # The system's libstdc++, and an archive of what manylinux_2_28 lacks: bazel/pins/cxx_runtime.py.
    link_libs = [
        "-lstdc++",
        "-lm",
        "-lpthread",
    ],
    opt_compile_flags = OPT_FLAGS,
    opt_link_flags = ["-Wl,--gc-sections"],
    supports_start_end_lib = False,
    target_libc = "glibc_2.28",
    target_system_name = TRIPLE,
    tool_paths = {
        tool: "bin/%s-%s" % (TRIPLE, tool)
        for tool in "ar cpp dwp gcc gcov ld llvm-cov nm objcopy objdump strip".split(" ")
    },
    toolchain_identifier = TRIPLE,
    unfiltered_compile_flags = [
        "-no-canonical-prefixes",
        "-fno-canonical-system-headers",
        "-Wno-builtin-macro-redefined",
        "-D__DATE__=\"redacted\"",
        "-D__TIME__=\"redacted\"",
        "-D__TIMESTAMP__=\"redacted\"",
    ],
)

cc_toolchain(
    name = "toolchain",
    all_files = ":all_files",
    ar_files = ":binutils",
    as_files = ":compiler_files",
    compiler_files = ":compiler_files",
    dwp_files = ":binutils",
    linker_files = ":linker_files",
    objcopy_files = ":binutils",
    strip_files = ":binutils",
    toolchain_config = ":config",
)
