"""MkDocs hooks that turn pages which are written for a code host into the site."""

import importlib
import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page
from nbconvert import MarkdownExporter

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
# Code comes first, so that what looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(r"```.*?```|`[^`]*`|(?<=\]\()(?![a-z]+:|/)(?P<target>[^)#\s]+)", re.DOTALL)
API_ROW = re.compile(r"^\| \[`(\w+)`\]\(\.\./\.\./([\w/]+)\.py\)", re.MULTILINE)
# A frame sets each result apart from the notebook's prose. The theme styles only tables with no class.
# Formulas are shown as text, since typesetting them takes a script from another host.
_NOTEBOOKS = MarkdownExporter(
    raw_template="""{% extends "index.md.j2" %}
{% macro printed(text) %}<pre class="output">{{ text | trim | escape }}</pre>{% endmacro %}
{% block stream %}{{ printed(output.text) }}{% endblock %}
{% block data_latex scoped %}{{ printed(output.data["text/plain"]) }}{% endblock %}
{% block data_text scoped %}
{{ "" if "application/vnd.jupyter.widget-view+json" in output.data else printed(output.data["text/plain"]) }}
{% endblock %}
{% block data_html scoped %}
<div class="output">
{{- output.data["text/html"] | replace(' border="1" class="dataframe"', "")
    | replace(' class="sentences"', "") -}}
</div>
{% endblock %}"""
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Copy into the site whatever a page links to elsewhere in the repository."""
    pages = list(files.documentation_pages())
    while pages:
        page = pages.pop()
        text = page.content_string
        if page.src_uri.startswith("api/"):
            text = _with_docstrings(text, package=page.name)
        linked: list[Path] = []
        page.content_string = _relinked(text, page, linked)
        for path in linked:
            if path.is_file() and not files.get_file_from_path(_address(path)):
                for copy in _copies(path, config):
                    files.append(copy)
                    if copy.is_documentation_page():
                        pages.append(copy)
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Unescape a bar within code in a table: a code host needs the backslash, and MkDocs would show it."""

    def unescaped(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]*`", lambda code: code[0].replace("\\|", "|"), row[0])

    return re.sub(r"^\|.*", unescaped, markdown, flags=re.MULTILINE)


def _with_docstrings(text: str, package: str) -> str:
    """Point each name at its docstring, which follows the table, in place of its source file."""
    public = importlib.import_module(package).__all__

    def path(row: re.Match[str]) -> str:
        name, module = row.groups()
        return f"{package if name in public else module.replace('/', '.')}.{name}"

    entries = "".join(f"\n::: {path(row)}\n" for row in API_ROW.finditer(text))
    return API_ROW.sub(lambda row: f"| [`{row[1]}`](#{path(row)})", text) + entries


def _relinked(text: str, page: File, linked: list[Path]) -> str:
    """The text with links that suit the page's place in the site. Their targets are added to ``linked``."""
    folder = Path(page.src_uri).parent
    source = ROOT.joinpath(*folder.parts[1:]) if folder.parts[:1] == ("repository",) else DOCS / folder

    def replacement(match: re.Match[str]) -> str:
        if not match["target"] or not (path := (source / match["target"]).resolve()).is_relative_to(ROOT):
            return match[0]
        linked.append(path)
        return Path(os.path.relpath(_address(path), folder)).as_posix()

    return CODE_OR_LINK.sub(replacement, text)


def _address(path: Path) -> str:
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    own = path.with_suffix(".md") if path.suffix == ".ipynb" else path
    return Path("repository", own.relative_to(ROOT)).as_posix()


def _copies(path: Path, config: MkDocsConfig) -> list[File]:
    """A file as the site holds it. A notebook becomes a page and its pictures, beside itself."""
    contents: dict[str, str | bytes] = {path.name: path.read_bytes()}
    if path.suffix == ".ipynb":
        page, resources = _NOTEBOOKS.from_filename(str(path), {"unique_key": path.stem})
        download = f'\n<a href="{path.name}" download>Download this notebook</a> to run it.\n'
        contents |= {f"{path.stem}.md": page + download} | resources["outputs"]
    folder = Path(_address(path)).parent
    return [
        File.generated(config, (folder / name).as_posix(), content=each, inclusion=InclusionLevel.NOT_IN_NAV)
        for name, each in contents.items()
    ]
