"""Hold the public names to Google-style docstrings: ``python scripts/check_docstrings.py [PACKAGE...]``.

Ruff cannot tell which names a lazy ``__init__.pyi`` exports, so its findings are narrowed to those here. Ruff
also checks a section's entries only where the section exists, so the sections are looked for here too.
"""

import ast
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
RULES = "D101,D103,D417,DOC201,DOC402"
# Plumbing, which implements no published method.
WITHOUT_SOURCE = {
    "read_table",
    "stream_table",
    "write_table",
    "example",
    "example_names",
    "load",
    "loads",
    "memory_limit",
    "at",
}
WITHOUT_SOURCE |= {
    "plot_graph",
    "show",
    "plan",
    "experiment_names",
    "load_classifier",
    "load_encoder",
    "text_predictor",
    "dry_run",
    "perturbed",
    "read_terms",
}

Definition = ast.FunctionDef | ast.ClassDef


def public(package: str) -> Iterator[tuple[Path, Definition, bool]]:
    """Each exported function and class, and each documented method of those that takes arguments."""
    for export in ast.parse((ROOT / package / "__init__.pyi").read_bytes()).body:
        assert isinstance(export, ast.ImportFrom) and export.module
        path = ROOT / package / f"{export.module.replace('.', '/')}.py"
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, Definition) and node.name == export.names[0].name:
                yield path, node, True
                for method in node.body if isinstance(node, ast.ClassDef) else ():
                    if takes_arguments(method) and method.name[0] != "_" and ast.get_docstring(method):
                        yield path, method, False


def takes_arguments(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return False
    return any(isinstance(each, ast.arg) and each.arg not in ("self", "cls") for each in ast.walk(node.args))


def missing_sections(node: Definition, is_export: bool) -> Iterator[str]:
    text = ast.get_docstring(node) or ""
    if isinstance(node, ast.ClassDef):
        has_fields = any(isinstance(each, ast.AnnAssign) for each in node.body)
        is_built = any(takes_arguments(each) and each.name == "__init__" for each in node.body)
        if (has_fields or is_built) and "Args:" not in text and "Attributes:" not in text:
            yield "Args or Attributes"
        return
    if takes_arguments(node) and "Args:" not in text:
        yield "Args"
    if is_export and node.name not in WITHOUT_SOURCE and "References:" not in text:
        yield "References"


def problems(package: str) -> Iterator[str]:
    definitions = list(public(package))
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--preview",
        "--select",
        RULES,
        "--output-format",
        "json",
    ]
    findings = json.loads(subprocess.run([*command, ROOT / package], capture_output=True).stdout)
    for path, node, is_export in definitions:
        found = [f"no section {section}" for section in missing_sections(node, is_export)]
        found += [
            finding["message"]
            for finding in findings
            if Path(finding["filename"]) == path
            and node.lineno <= finding["location"]["row"] <= node.body[0].lineno
        ]
        yield from (f"{path.relative_to(ROOT)}:{node.lineno}: {node.name}: {problem}" for problem in found)


if __name__ == "__main__":
    packages = sys.argv[1:] or ("cfinv", "scm", "estimators", "textexp")
    sys.exit("\n".join(problem for package in packages for problem in problems(package)) or None)
