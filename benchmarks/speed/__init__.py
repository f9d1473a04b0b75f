"""Speed through HTTP, the client and the command line, on generated data."""
