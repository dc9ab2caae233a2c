site_name: visionkit
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - data.md
  - checking.md
  - collecting.md
  - models.md
  - networks.md
  - training.md
  - tags.md
  - scores.md
  - improving.md
  - prediction.md
  - workflows.md
  - devices.md
  - plugins.md
  - benchmarks.md
  - connections.md
  - storage.md
  - architecture.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            members_order: source
            show_root_full_path: false
            show_root_heading: true
            show_source: false
