site_name: Brazier
site_description: Write PyTorch-style code, get compiled speed.
site_dir: build/site
# Pages end in .html, so the site can be read from disk.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: hooks/
hooks: [docs/hooks/repository.py, docs/hooks/reference.py]
extra_css: [style.css]

theme:
  name: material
  font: false  # Nothing is loaded from another host.
  icon: {logo: material/fire}
  features: [navigation.tabs, navigation.footer, content.code.copy, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: custom
      accent: deep orange
      toggle: {icon: material/weather-night, name: Dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: custom
      accent: deep orange
      toggle: {icon: material/weather-sunny, name: Light colours}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/hooks/signatures.py]
            docstring_style: null
            filters: ["!^_"]
            group_by_category: false
            heading_level: 1
            merge_init_into_class: true
            separate_signature: true
            line_length: 1000  # The browser wraps signatures. A formatter would be started for each longer one.
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start:
      - Overview: index.md
      - tour.md
      - pytorch.md
      - burn.md
      - platforms.md
      - Examples: repository/examples/README.md
  - Models:
      - nn.md
      - data.md
      - training.md
      - metrics.md
      - checkpoints.md
      - quantization.md
      - vision-and-audio.md
      - rl.md
      - linalg.md
      - array-api.md
  - Devices:
      - devices.md
      - cuda.md
      - rocm.md
      - other-devices.md
      - remote.md
      - distributed.md
      - kernels.md
  - Shipping:
      - export.md
      - onnx.md
  - Speed and debugging:
      - performance.md
      - Benchmarks: repository/benchmarks/README.md
      - settings.md
  - Internals:
      - walk.md
      - architecture.md
      - adding-an-op.md
      - adding-a-device.md
      - Contributing: repository/CONTRIBUTING.md
  - API reference:  # docs/hooks/reference.py adds a page for each module.
      - Overview: api.md
