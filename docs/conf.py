"""How Sphinx builds the manual as a site. Run `python3 bootstrap.py docs`."""

import re
import sys
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

from docutils import nodes

sys.path.append(str(Path(__file__).parent))  # for all_commands.py

project = "voxlearn"
release = installed_version("voxlearn")
extensions = ["cyclopts.sphinx_ext", "myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

# The source is the whole repository, so that a link to README.md works on the site as it does there.
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
exclude_patterns = [".*", "benchmarks", "build", "src", "tests", "voxlearn-demo"]
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of a flag into a dash

default_role = "literal"  # docstrings put code between single backticks, as Markdown does
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "voxlearn"
html_static_path = ["theme/manual.css"]
html_css_files = ["manual.css"]
html_extra_path = ["theme/index.html"]
html_copy_source = False
html_show_copyright = False
html_show_search_summary = False  # browsers do not let a page on disk read its neighbours


def shorten_option_groups(*event: Any) -> tuple[str | None, str | None]:
    """Show the default of an option group as `Reading()`, without the defaults of all its fields."""
    *_, signature, returned = event
    return signature and re.sub(r"=([A-Z]\w+)\((?:[^()]|\([^()]*\))*\)", r"=\1()", signature), returned


def skip_scikit_learn(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave out what is inherited from scikit-learn, whose docstrings link into its own manual."""
    return True if (getattr(member, "__module__", None) or "").startswith("sklearn") else None


def tidy_parameter_lists(app: Any, page: nodes.document, name: str) -> None:
    """Name types without their private modules, and put a dash where two hyphens would look like a flag."""
    for fields in page.findall(nodes.field_list):
        for text in list(fields.findall(nodes.Text)):
            short = re.sub(r"voxlearn(\.[a-z_]+)+\.(?=[A-Z])", "", text)
            text.parent.replace(text, nodes.Text(short.replace(" -- ", " – ")))


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", shorten_option_groups)
    app.connect("autodoc-skip-member", skip_scikit_learn)
    app.connect("doctree-resolved", tidy_parameter_lists)
