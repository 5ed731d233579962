"""The base station: receive, store, show, notify, report and teach."""
