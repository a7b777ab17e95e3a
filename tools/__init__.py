"""Development tools that check a backend against XLA:CPU. Run them from the repository's root."""
