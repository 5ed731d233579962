"""All that leaves the station: reports, notifications and events."""
