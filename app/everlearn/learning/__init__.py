"""How a model learns. Arrays in and out: no HTTP, SQL, threads or clock."""
