"""The files that the manual's examples name, made small from public data; and running a page's examples."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import voxlearn as vl

EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def write_brains(data, folder):
    brain = {name: vl.read_image(data / "brain" / "brainweb" / f"{name}.nii.gz") for name in ("t1", "labels")}
    t1, truth = (image.data[15:75, 20:90, 40:56] for image in brain.values())
    noise = np.random.default_rng(0).normal(0, 5, t1.shape)
    scribbles = np.zeros_like(truth)
    scribbles[:, 10::12, 4::6] = truth[:, 10::12, 4::6]
    volumes = {
        **dict.fromkeys(["t1", "flair", "other", "next", "new"], t1),
        **dict.fromkeys(["brain", "mask"], truth > 0),
        **dict.fromkeys(["truth", "labels"], truth),
        "t2": (np.array([0, 250, 120, 85])[truth] + noise).astype(np.float32),
        "scribbles": scribbles,
    }
    for name, values in volumes.items():
        vl.write_image(vl.Image(values, brain["t1"].affine), folder / f"{name}.nii.gz")
    for patient in ("ann", "bob", "cy"):
        (folder / "study" / patient).mkdir(parents=True)
        for name in ("t1", "mask", "labels"):
            shutil.copy(folder / f"{name}.nii.gz", folder / "study" / patient)


def write_hippocampi(data, folder):
    source = data / "registration" / "hippocampus"
    images, labels = (sorted((source / name).iterdir()) for name in ("images", "labels"))
    atlases = pd.DataFrame({"image": images[:4], "labels": labels[:4]})
    atlases.to_csv(folder / "atlases.csv", index=False)
    atlases[["image"]].head(2).to_csv(folder / "scans.csv", index=False)
    for name in ("scan", "template"):
        vl.write_image(vl.read_image(images[4]), folder / f"{name}.nii.gz")


def write_lung(data, folder):
    source = data / "ibsi" / "ct_phantom"
    shutil.copytree(source / "dicom", folder / "dicom", copy_function=shutil.copyfile)
    for old, new in (("rtstruct.dcm",) * 2, ("image.nii.gz", "ct.nii.gz"), ("mask.nii.gz", "tumour.nii.gz")):
        shutil.copyfile(source / old, folder / new)
    sarcoma = data / "ibsi2" / "sarcoma" / "STS_002"
    files = {"image": "CT_image", "image_pet": "PET_image", "mask": "CT_mask"}
    case = {column: f"{sarcoma / name}.nii.gz" for column, name in files.items()}
    pd.DataFrame([case]).to_csv(folder / "pet_ct.csv", index=False)


def write_tables(data, folder):
    source = data / "breast_ultrasound"
    cases = pd.read_csv(source / "cases.csv").groupby("label").head(12)
    cases = cases.assign(image=f"{source}/" + cases["image"], mask=f"{source}/" + cases["mask"])
    cases = cases[["image", "mask", "label", "patient", "spacing"]]
    cases.assign(mask_reader2=cases["mask"]).to_csv(folder / "cases.csv", index=False)
    cases.head(3).drop(columns="label").to_csv(folder / "new.csv", index=False)
    (folder / "Params.yaml").write_text("setting: {label: 255}\nfeatureClass: {shape2D: [], glcm: []}\n")

    cancers = pd.read_csv(data / "survival" / "classic" / "gbsg2.csv").rename(columns={"event": "died"})[::4]
    cancers.assign(months=cancers.pop("time") / 30.4).to_csv(folder / "cohort.csv", index=False)

    hearts = pd.read_csv(data / "tables" / "acdc_features" / "acdc_features.csv")
    hearts = hearts.rename(columns={"Name": "patient", "GROUP": "diagnosis"})
    hearts.drop(columns="diagnosis").to_csv(folder / "features.csv", index=False)
    hearts[["patient", "diagnosis"]].to_excel(folder / "clinical.xlsx", index=False)


@pytest.fixture(scope="session")
def example_files(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for write in (write_brains, write_hippocampi, write_lung, write_tables):
        write(data, folder)
    return folder


@pytest.fixture
def workplace(example_files, tmp_path):
    """The working folder, with its own copy of those files."""
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return tmp_path


@pytest.fixture
def follow(command):
    """Run a page's `sh` and `python` blocks, and return the outcome of each subcommand's last call."""

    def run(page):
        names, outcomes = {"__name__": "__main__"}, {}
        for language, code in EXAMPLE.findall(page.read_text("utf-8")):
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
                continue
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("voxlearn "):
                    words = shlex.split(line, comments=True)[1:]
                    outcome = outcomes[words[0]] = command(*words)
                    assert outcome.status == 0, f"{line}\n{outcome.err}"
                elif line.startswith("cd "):
                    os.chdir(line.removeprefix("cd "))
                else:
                    subprocess.run(line, shell=True, check=True)
        return outcomes

    return run
