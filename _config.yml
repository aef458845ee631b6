title: Learning Values from a Batch
author: The psec_lib authors
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [".*", _build, assignments, benchmarks, dist, notebooks, psec_lib, results, runs, tests, tools]
bibtex_bibfiles: [chapters/references.bib]

# The one place for the repository's address, such as https://github.com/OWNER/NAME.
# While it is empty, the pages have no Binder or repository button.
repository:
  url: ""
  branch: main

# The published book, which the notebooks link to. If empty, the repository's GitHub Pages.
html:
  baseurl: ""

launch_buttons:
  notebook_interface: jupyterlab
  binderhub_url: https://mybinder.org

execute:
  # Inline execution lets prose quote numbers from the cells above it.
  execute_notebooks: inline
  timeout: 600
  stderr_output: warn

parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]

sphinx:
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx_exercise
    - sphinx_proof
    - sphinx-mathjax-offline
  local_extensions:
    book_extension: tools
  config:
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_default_style: plain
    bibtex_reference_style: author_year
    default_role: code
    html_static_path: [chapters/static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_eval_name_regex: ".+"
    nb_execution_show_tb: true
    nb_merge_streams: true
    nitpick_ignore_regex: [["py:.*", "ValueError"]]
