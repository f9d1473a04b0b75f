"""Everything durable, and the only SQL. Functions here run inside a transaction they are given."""
