"""Says whether a model fits a target, why it is slow, and where it is wrong. See docs/tools.md."""
