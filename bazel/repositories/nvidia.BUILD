load("@flashinfer_bazel//bazel:matrix.bzl", "CPUS", "TOOLCHAINS")
load("@flashinfer_bazel//bazel/repositories:libraries.bzl", "LIBRARIES")
load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

MAJORS = {"@flashinfer_bazel//cuda_rules/toolkits:is_" + row.cuda: row.major for row in TOOLCHAINS}

# Both CPUs get the same headers, so that they can share device code.
[
    cc_library(
        name = name + "_headers",
        deps = ["@flashinfer_bazel//cuda_rules:runtime"] + [other + "_headers" for other in needs] + select({
            toolkit: ["@%s_%s_x86_64//:headers" % (name, major)]
            for toolkit, major in MAJORS.items()
        }),
    )
    for name, needs in LIBRARIES.items()
]

[
    alias(
        name = "%s_for_%s" % (name, cpu),
        actual = select({
            toolkit: "@%s_%s_%s//:libraries" % (name, major, cpu)
            for toolkit, major in MAJORS.items()
        }),
    )
    for name in LIBRARIES
    for cpu in CPUS
]

[
    cc_library(
        name = name,
        deps = [name + "_headers"] + needs + select({
            "@platforms//cpu:" + cpu: ["%s_for_%s" % (name, cpu)]
            for cpu in CPUS
        }),
    )
    for name, needs in LIBRARIES.items()
]
