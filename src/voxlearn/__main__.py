"""`python -m voxlearn` is the `voxlearn` command."""

from voxlearn.cli.main import launch

if __name__ == "__main__":
    launch()
