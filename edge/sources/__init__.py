"""Cameras, videos and cards. Each gives episodes of timed frames."""
