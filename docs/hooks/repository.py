"""Makes links to files outside docs/ work in the built site, as they do on a code host.

Each such file becomes a page under `repository/`: Markdown as it is, and anything else as a listing.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).parents[2]
#: The path in `[text](path#anchor)`, unless it is an address. Code comes first, so that it is passed over.
_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\(([^\s():#]+)(?=[)#])", re.DOTALL)
_LISTING = "---\nhide: [navigation, toc]\nsearch: {exclude: true}\n---\n"


def _uri(path):
    """Where a file of the repository lies among the site's sources."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def _relinked(text, path, linked):
    """The Markdown of the file at `path`, with its links as the site needs them. Their targets go into `linked`."""

    def replace(match):
        if match[1] is None:
            # A code host needs this escape in a table, where MkDocs would show it.
            return "`|`" if match[0] == r"`\|`" else match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[1]))
        if not target.startswith("docs/"):
            if not (ROOT / target).is_file():
                raise PluginError(f"{path} links to {match[1]}, which is not a file.")
            linked.add(target)
        return "](" + posixpath.relpath(_uri(target), posixpath.dirname(_uri(path)) or ".")

    return _LINK.sub(replace, text)


def on_files(files, config):
    linked, added = set(), set()
    for file in files.documentation_pages():
        file.content_string = _relinked(file.content_string, f"docs/{file.src_uri}", linked)
    while linked - added:
        path = min(linked - added)
        added.add(path)
        text = (ROOT / path).read_text("utf-8")
        if path.endswith(".md"):
            text = _relinked(text, path, linked)
        else:
            language = Path(path).suffix.removeprefix(".") or "text"
            text = f"{_LISTING}# `{path}`\n\n````{language}\n{text}````\n"
        files.append(File.generated(config, _uri(path), content=text, inclusion=InclusionLevel.NOT_IN_NAV))
