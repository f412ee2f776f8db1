"""The subcommands: each parses its flags and calls one public function."""
