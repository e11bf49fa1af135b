"""Register by elastix or greedy, and print the seconds that it took.

The arguments are the tool, the kind, the moving and fixed files, and the displacement field to write. Reading
the images and writing the field are not timed.
"""

import sys
import time


def elastix(kind, moving, fixed, output):
    import itk

    moving, fixed = (itk.imread(path, itk.F) for path in (moving, fixed))
    settings = itk.ParameterObject.New()
    for name in ["rigid"] if kind == "rigid" else ["affine", "bspline"]:
        stage = settings.GetDefaultParameterMap(name)
        stage["AutomaticTransformInitialization"] = ["true"]
        settings.AddParameterMap(stage)
    register = itk.elastix_registration_method  # loads the library
    start = time.perf_counter()
    _, transform = register(fixed, moving, parameter_object=settings)
    seconds = time.perf_counter() - start
    itk.imwrite(itk.transformix_deformation_field(moving, transform), output)
    return seconds


def greedy(kind, moving, fixed, output):
    import SimpleITK
    from picsl_greedy import Greedy3D

    tool, measure = Greedy3D(), "-V 0 -i fixed moving -m WNCC 2x2x2 -n 100x50x10"
    images = {"moving": SimpleITK.ReadImage(moving), "fixed": SimpleITK.ReadImage(fixed)}
    start = time.perf_counter()
    tool.execute(f"{measure} -a -dof 12 -ia-image-centers -o affine", affine=None, **images)
    tool.execute(f"{measure} -it affine -sv -o warp", warp=None)
    seconds = time.perf_counter() - start
    tool.execute(f"-V 0 -rf fixed -r warp affine -rc {output}")
    return seconds


if __name__ == "__main__":
    print({"elastix": elastix, "greedy": greedy}[sys.argv[1]](*sys.argv[2:]))
