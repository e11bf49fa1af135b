"""What the columns of a DataFrame mean: numbers, ids and categories, joins, and where it came from."""
