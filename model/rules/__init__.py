"""A fraud team's rules: `file` reads their TOML, `compiler` checks it, and a `RuleSet` decides on records."""
