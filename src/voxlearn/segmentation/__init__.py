"""Jobs that turn a scan into labels."""
