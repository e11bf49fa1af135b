name: voxlearn
display_name: voxlearn
contributions:
  commands:
    - {id: voxlearn.read, title: Read scans and labels, python_name: "voxlearn.napari.layer_files:get_reader"}
    - {id: voxlearn.write, title: Write on the scan's grid, python_name: "voxlearn.napari.layer_files:write_layer"}
    - {id: voxlearn.demo, title: Make the demo's head, python_name: "voxlearn.napari.layer_files:demo_layers"}
    - {id: voxlearn.open, title: Open, python_name: "voxlearn.napari.job_panels:OpenPanel"}
    - {id: voxlearn.teach, title: Teach, python_name: "voxlearn.napari.teach_panel:TeachPanel"}
    - {id: voxlearn.apply, title: Apply a model, python_name: "voxlearn.napari.job_panels:ApplyPanel"}
    - {id: voxlearn.segment, title: Segment, python_name: "voxlearn.napari.job_panels:SegmentPanel"}
    - {id: voxlearn.refine, title: Refine, python_name: "voxlearn.napari.job_panels:RefinePanel"}
    - {id: voxlearn.register, title: Register, python_name: "voxlearn.napari.job_panels:RegisterPanel"}
    - {id: voxlearn.measure, title: Measure, python_name: "voxlearn.napari.job_panels:MeasurePanel"}
  widgets:
    - {command: voxlearn.open, display_name: Open, tabify: true}
    - {command: voxlearn.teach, display_name: Teach, tabify: true}
    - {command: voxlearn.apply, display_name: Apply a model, tabify: true}
    - {command: voxlearn.segment, display_name: Segment, tabify: true}
    - {command: voxlearn.refine, display_name: Refine, tabify: true}
    - {command: voxlearn.register, display_name: Register, tabify: true}
    - {command: voxlearn.measure, display_name: Measure, tabify: true}
  sample_data:
    - {command: voxlearn.demo, key: head, display_name: Simulated head}
  readers:
    - command: voxlearn.read
      accepts_directories: true
      filename_patterns: ["*"]  # DICOM files have any ending, or none
  writers:
    - command: voxlearn.write
      display_name: labels on their scan's grid
      layer_types: [labels]
      filename_extensions: [.nii.gz, .nii, .nrrd, .mha, .dcm, .tif, .tiff, .png, .npy, .zarr]
    - command: voxlearn.write
      display_name: image on its scan's grid
      layer_types: [image]
      filename_extensions: [.nii.gz, .nii, .nrrd, .mha, .tif, .tiff, .png, .npy, .zarr]
