"""Naming animals without labels, from the site's list of species."""
