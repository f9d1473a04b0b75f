"""The networks: their layers, their table of token weights, and how both are trained."""
