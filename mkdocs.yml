site_name: meanfield-fem
site_dir: out/manual
use_directory_urls: false  # so that the pages open from disk
theme:
  name: readthedocs
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_labels: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
nav:
  - index.md
  - install.md
  - tutorial.md
  - Learning:
      - learning.md
      - trajectories.md
      - samples.md
      - operators.md
      - results.md
  - Simulating:
      - forward.md
      - meshes.md
      - particles.md
  - Running:
      - command-line.md
      - clusters.md
      - limits.md
  - Mathematics:
      - mathematics.md
      - losses.md
      - inverse.md
      - theory.md
  - Reference:
      - api.md
      - files.md
      - trajectory-files.md
      - sample-files.md
      - performance.md
      - scaling.md
  - architecture.md
