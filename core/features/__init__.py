"""Facts about a case that a kernel might treat specially, and regions made of such facts."""
