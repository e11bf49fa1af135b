"""Tables in delimited text, workbooks and Parquet."""
