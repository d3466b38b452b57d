site_name: cfinv
site_description: Spurious correlations and counterfactuals
strict: true
# Plain .html addresses, so that the site also opens from a folder with no server.
use_directory_urls: false

theme:
  name: material
  font: false  # the default fonts come from another host
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/site_hooks.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The anchors that a code host makes, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            inherited_members: true
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: true
            show_root_heading: true
            show_source: false

nav:
  - Start: index.md
  - Tutorials:
      - Find, test and fix a text model: tutorials/text-model.md
      - Audit and repair a model on a table: tutorials/table-model.md
      - Check a claim: tutorials/check-a-claim.md
  - How to:
      - Test a predictor:
          - Audit predictions: audit.md
          - Stress-test a text model: stress.md
          - Edit texts: edits.md
          - Find the words that it relies on: features.md
          - Test language models and judges: judges.md
      - Fix a predictor:
          - Repair a model on a table: tables.md
          - Train a text classifier: training.md
          - Train on counterfactual pairs: pairing.md
          - Add the penalty to your own loop: penalty.md
          - Compare methods: learners.md
          - Use GPUs and clusters: scaling.md
      - Ask causal questions:
          - Write and query a model: models.md
          - Sample, and use Pyro: continuous.md
          - Find necessity and sufficiency: causation.md
          - Bound them from data: bounds.md
          - Bound effects on any graph: graph-bounds.md
      - Check the theory:
          - Verify, falsify and prove: verifying.md
          - Write your own claims: claims.md
          - Simulate a domain shift: simulator.md
          - Run the text experiments: experiments.md
  - Notebooks:
      - Stress tests: repository/notebooks/1_stress_tests.md
      - The theorems: repository/notebooks/2_theorems.md
      - Domain shift: repository/notebooks/3_domain_shift.md
      - Necessity and sufficiency: repository/notebooks/4_necessity_and_sufficiency.md
      - Fairness: repository/notebooks/5_fairness.md
      - Find, test, fix: repository/notebooks/6_find_test_fix.md
      - Judges: repository/notebooks/7_judges.md
  - Explanations:
      - Invariance and its signatures: invariance.md
      - Choosing a structure: choosing.md
      - The theorems: theorems.md
      - Why each hypothesis is there: hypotheses.md
      - cfinv and other tools: comparison.md
      - Architecture: architecture.md
  - Reference:
      - Commands: reference.md
      - Python:
          - cfinv: api/cfinv.md
          - scm: api/scm.md
          - estimators: api/estimators.md
          - textexp: api/textexp.md
      - Predictors, labels and gates: predictors.md
      - Data files: data-files.md
      - Glossary: glossary.md
      - Changelog: repository/CHANGELOG.md
  - Measurements:
      - Text results: results.md
      - The experiments of Joshi et al.: joshi.md
      - Performance:
          - performance/README.md
          - Exact queries and the search: performance/exact.md
          - Bounds: performance/bounds.md
          - Penalties and tests: performance/penalties.md
          - Repair: performance/repair.md
          - Simulator: performance/simulator.md
          - Text training: performance/training.md
          - Stress tests: performance/stress.md
          - Tables: performance/tables.md
          - Corpora: performance/corpora.md
