"""Linear filters, as the Image Biomarker Standardisation Initiative (IBSI) and PyRadiomics define them."""
