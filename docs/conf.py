"""Build from the repository's root, so that links also work unbuilt: sphinx-build -c docs . OUT"""

project = "pm_multihyp"
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["docs/*.md", "notebooks/*.ipynb", "README.md", "CHANGELOG.md"]
default_role = "literal"

html_theme = "furo"
html_title = "pm_multihyp"
html_show_copyright = False
myst_heading_anchors = 3
nb_execution_mode = "off"
numpydoc_show_class_members = False
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
