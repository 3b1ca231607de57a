"""Sphinx's settings for the manual and the API reference, as one site.

pip install -e ".[docs]" && sphinx-build -W docs build/site
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("reference")))

project = "tinygraph"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "namespace_directive"]
html_theme = "furo"
html_title = "tinygraph"
html_show_copyright = False

myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = False
myst_dmath_allow_digits = False

default_role = "code"  # so that `x` in a docstring is code, as it is in Markdown
add_module_names = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
suppress_warnings = ["ref.python"]  # `Variable` has several names, and a link may lead to any
python_use_unqualified_type_names = True
maximum_signature_line_length = 90
