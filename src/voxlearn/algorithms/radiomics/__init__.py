"""The features of one region, as defined by the Image Biomarker Standardisation Initiative (IBSI).

Zwanenburg et al., Radiology 295(2), 2020. Volumes are [slice, row, column], and a picture is one slice.
`steps[:, axis]` is the step along an axis in mm. What is undefined comes back as NaN or infinity.
"""
