"""One module per `Result.kind`, whose `build(result)` returns the `Page` that shows it."""
