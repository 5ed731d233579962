"""From an episode to its visits. Start reading at pipeline.py."""
