"""The audit as a build step."""

load(":toolchain.bzl", "run_tool", "toolchain_of")

def run_audit(ctx, unaudited, output, options, option_files = [], report = None):
    """Copies a shared library or wheel to `output` if it passes the audit, and fails if not.

    Args:
        ctx: A rule with `SELECTION_ATTRS`.
        unaudited: The file to read.
        output: The file to make.
        options: Options of `cuda_rules.audit` that say what is expected.
        option_files: Files of further options, one on each line.
        report: A file to make, for the findings of checks that `options` names with `--report-only`.
    """
    toolchain = toolchain_of(ctx)
    reports = [report] if report else []
    options = options + ["--report=" + file.path for file in reports]
    run_tool(
        ctx,
        "cuda_rules.audit",
        arguments = [unaudited.path, "--cpu", toolchain.cpu, "--copy-to", output.path] + options + ["@" + file.path for file in option_files],
        inputs = [unaudited] + option_files + ctx.files._audit_files,
        transitive_inputs = [toolchain.audit_libraries[DefaultInfo].files],
        import_paths = [toolchain.audit_libraries.label.workspace_root],
        outputs = [output] + reports,
        mnemonic = "CudaAudit",
        progress_message = "Auditing %{output}",
    )
