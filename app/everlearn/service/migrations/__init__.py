"""Turns what earlier releases stored into the current format, for databases and archives alike."""
