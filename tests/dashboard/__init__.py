"""The dashboard, driven in Chromium against real servers."""
