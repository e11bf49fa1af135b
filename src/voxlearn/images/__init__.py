"""Images: geometry, masks and file formats."""
