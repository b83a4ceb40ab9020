"""What each library promises. The rules are in the TOML files beside this one."""
