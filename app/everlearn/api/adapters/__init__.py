"""Other programs' formats, turned into Everlearn's rows and back."""
