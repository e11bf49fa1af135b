"""Files: image formats, spreadsheets and models."""
