"""Has griffe2md write api.md from the docstrings: python docs/api.py"""

import re
from pathlib import Path

import griffe
from griffe2md import render_object_docs

HERE = Path(__file__).parent
PUBLIC = """
    strategies clients clients.attacks objectives constraints valuation protocols.base.Protocol
    protocols.requests data.catalogue.Catalogue data.layout data.site.load_site
    data.site_cache.open_site data.datasets.Dataset experiment.sweep experiment.engines.run_app
    errors
"""
STYLE = {"docstring_section_style": "list", "merge_init_into_class": True, "filters": ["!^_"]}
STYLE |= dict.fromkeys(["show_bases", "show_if_no_docstring", "show_submodules", "summary"], False)
STYLE |= dict.fromkeys(["inherited_members", "show_root_members_full_path"], False)
STYLE |= {"show_object_full_path": False, "heading_level": 2}

package = griffe.load(
    "flwr_fsm",
    search_paths=[HERE.parent],
    docstring_parser="numpy",
    docstring_options={"warnings": False},
)
page = "# API reference\n\nWritten from the docstrings by `python docs/api.py`.\n"
for each in package, *(package[name] for name in PUBLIC.split()):
    shown = [name for name in each.members if each is package or name not in package.exports]
    members = (
        {"members": [n for n in shown if n in each.exports]}
        if each.is_module and each.exports
        else {}
    )
    page += "\n" + render_object_docs(each, STYLE | members)
page = re.sub(r"</?code>", "`", re.sub(r"\[([^]]*)\]\(#[^)]*\)", r"\1", page))
page = page.replace("```python", "```py")  # Signatures, which are not snippets to run.
(HERE / "api.md").write_text(re.sub(r"\n{3,}", "\n\n", page), encoding="utf-8")
