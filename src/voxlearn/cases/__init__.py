"""Case lists, their discovery, and the one runner with its checkpoints."""
