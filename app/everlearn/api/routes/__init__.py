"""Each route reads its request, makes one call to the service, and answers."""
