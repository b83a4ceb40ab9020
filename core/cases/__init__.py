"""What a case is: its fields, its sizes, whether it is valid, and which cases a backend offers."""
