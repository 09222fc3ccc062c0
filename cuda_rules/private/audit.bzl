"""The audit as a build step."""

load(":toolchain.bzl", "run_tool", "toolchain_of")

def run_with_audit(ctx, module, inputs, **kwargs):
    """Like `run_tool`, for a tool that imports the audit."""
    libraries = toolchain_of(ctx).audit_libraries
    run_tool(
        ctx,
        module,
        inputs = inputs + ctx.files._audit_files,
        transitive_inputs = [libraries[DefaultInfo].files],
        import_paths = [libraries.label.workspace_root],
        **kwargs
    )

def run_audit(ctx, unaudited, output, options, libraries = [], findings = None):
    """Copies a shared library to `output` if it passes the strict audit, and fails if not.

    Args:
        ctx: A rule with `SELECTION_ATTRS`.
        unaudited: The file to read.
        output: The file to make.
        options: Options of `cuda-audit` that say what is expected.
        libraries: Shared libraries that may define its symbols.
        findings: A file to make, for the findings of the checks that are only reported.
    """
    run_with_audit(
        ctx,
        "cuda_rules.audit",
        arguments = [unaudited.path, "--cpu", toolchain_of(ctx).cpu, "--strict", "--quiet", "--copy-to", output.path] +
                    ["--library=" + file.path for file in libraries] + options + (["--report=" + findings.path] if findings else []),
        inputs = [unaudited] + libraries,
        outputs = [output] + ([findings] if findings else []),
        mnemonic = "CudaAudit",
        progress_message = "Auditing %{output}",
    )
