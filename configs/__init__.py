"""Presets: each YAML file here is a `ttc` section, named by its stem."""
