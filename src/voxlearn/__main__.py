"""`python -m voxlearn` is the `voxlearn` command."""

from voxlearn.cli.main import main

raise SystemExit(main())
