"""One module per page of docs/benchmarks. Its docstring is the method; its `case_*` functions yield rows."""
