# The manual as a site. ./dev docs builds it.
site_name: Tilewire
site_description: Matrix products, convolutions and ONNX models on CPUs, as a service
site_dir: build/site
use_directory_urls: false  # So that the pages also open from the disk.
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: mkdocs
  color_mode: auto

markdown_extensions:
  - toc:
      permalink: true

# With --strict, each of these fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: README.md
  - Start:
      - Install: install.md
      - Tutorial: tutorial.md
  - How to:
      - Serve a folder of models: serving.md
      - Call from curl, Triton's clients or KServe: open-inference.md
      - Export and run a model: models.md
      - Match a quantized runtime: quantization.md
      - Deploy: deployment.md
      - Secure a server: security.md
      - Monitor a server: monitoring.md
      - Run the benchmarks: benchmarks.md
  - Reference:
      - Python: python.md
      - C++: cpp.md
      - The command: command.md
      - The server's flags and logs: operations.md
      - gRPC API: api.md
      - Programs: programs.md
      - Ops: ops.md
      - ONNX: onnx.md
      - Views and tiles: views.md
      - Changelog: CHANGELOG.md
  - Explanations:
      - Performance:
          - performance.md
          - performance/avx2-shapes.md
          - With AVX-512: performance/avx512.md
          - performance/avx512-shapes.md
      - Numerics: numerics.md
      - Architecture: architecture.md
      - Inside the server: server.md
      - How tensors travel: transport.md
  - Working on Tilewire:
      - Contributing: CONTRIBUTING.md
      - Development: development.md
      - Writing a kernel: kernels.md
      - Fuzzing and the soak: robustness.md
