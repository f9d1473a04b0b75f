"""HTTP: thin routes, the reading of bodies, one shape of error, and the guards."""
