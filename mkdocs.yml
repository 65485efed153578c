site_name: marlvec
site_description: Run many copies of a PettingZoo game, for training.
site_dir: build/site
use_directory_urls: false # so that the site also opens from the disk
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_missing_types: false, returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            extensions: [scripts/docstring_examples.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false

nav:
  - Getting started: index.md
  - Guides:
      - Make training fast: fast.md
      - Bring your game: games.md
      - Check and time it: commands.md
      - Write a training loop: stepping.md
      - Teams and opponents: teams.md
      - Train a team with MAPPO: mappo.md
      - Run an experiment: experiments.md
      - Train on images: images.md
      - Curricula, metrics and videos: recipes.md
      - Fast MPE games: mpe.md
      - Port your game to arrays: arrays.md
      - Repeat a run: seeds.md
      - Survive a crash: restarts.md
      - What reaches a worker: scripts.md
      - Run on a cluster: clusters.md
      - AgileRL, TorchRL and skrl: trainers.md
      - Coming from SuperSuit: supersuit.md
      - Troubleshooting: troubleshooting.md
  - Details:
      - Games in detail: games-details.md
      - Published games: published-games.md
      - Stepping in detail: stepping-details.md
      - Teams in detail: teams-details.md
      - Experiments in detail: experiments-details.md
      - Array games in detail: arrays-details.md
      - Seeds in detail: seeds-details.md
      - Workers in detail: scripts-details.md
      - Clusters in detail: clusters-details.md
      - Other trainers in detail: trainers-details.md
      - SuperSuit in detail: supersuit-details.md
  - Reference:
      - Making a vector env: reference.md
      - Vector envs: reference-envs.md
      - Evaluation and checks: reference-evaluation.md
      - Stable-Baselines3: reference-sb3.md
      - Array games: reference-arrays.md
      - SuperSuit's names: reference-supersuit.md
      - Errors and warnings: reference-errors.md
  - Project:
      - Performance: performance.md
      - Platforms: platforms.md
      - Architecture: architecture.md
      - Contributing: contributing.md
