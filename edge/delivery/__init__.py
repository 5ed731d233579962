"""Getting messages to the station, and species sets from it, over a bad link."""
