"""What is known of the body: the brain atlas, and where a scan shows it."""
