"""Keep results in memory and in a folder, and make the Dataset. docs/sweeps.md gives the format."""
