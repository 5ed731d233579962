"""From people's labels to what the units know."""
