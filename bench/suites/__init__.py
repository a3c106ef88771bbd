"""One module a suite. Each has run(), which prints rows through the harness."""
