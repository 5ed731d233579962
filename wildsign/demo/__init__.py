"""The whole chain on one computer."""
