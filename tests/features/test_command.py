import pytest

import voxlearn as vl
from voxlearn.features.feature_record import feature_record


@pytest.fixture
def files(lesion, tmp_path):
    for image, name in zip(lesion, ("ct.nii.gz", "mask.nii.gz"), strict=True):
        vl.write_image(image, tmp_path / name)
    return "ct.nii.gz", "mask.nii.gz"


def test_options_reach_the_table_and_its_record(command, files, tmp_path):
    options = "--bin-width 25 --bin-min -1000 --range -500 900 --resample 1.5 --families stat cm --outliers 3"
    printed = command(
        "features", *files, "-o", "f.csv", *options.split(), "--json", "--report", "r.html"
    ).json
    table = vl.read_table(tmp_path / "f.csv")
    expected = vl.extract_features(
        *files,
        bin_width=25,
        bin_min=-1000,
        range=(-500, 900),
        resample=1.5,
        outliers=3,
        families=["cm", "stat"],
    )
    assert table.iloc[0].to_dict() == pytest.approx(expected.iloc[0].to_dict()) == printed["table"][0]
    assert feature_record(table) == feature_record(expected)
    assert "cm_contrast_3D_avg" in (tmp_path / "r.html").read_text("utf-8")


def test_a_list_with_a_bad_case_writes_the_rest(command, case_list, tmp_path):
    (tmp_path / "i1.png").write_text("no picture")
    outcome = command(
        "features",
        case_list,
        "-o",
        "f.csv",
        "--second-mask",
        "unused_second",
        "--report",
        "r.html",
        "--anonymous",
    )
    assert outcome.status == 1
    assert "i1.png" in outcome.err
    assert len(vl.read_table(tmp_path / "f.csv")) == 5
    assert "morph_area" in vl.read_table(tmp_path / "f_icc.csv").feature.tolist()
    report = (tmp_path / "r.html").read_text("utf-8")
    assert not any(text in report for text in ("i1.png", ">i2<", str(tmp_path)))


def test_a_report_names_no_folder(command, case_list, tmp_path):
    (tmp_path / "i1.png").unlink()
    command("features", case_list, "-o", "f.csv", "--report", "r.html")
    assert str(tmp_path) not in (tmp_path / "r.html").read_text("utf-8")


def test_a_map_lies_on_the_images_grid(command, files, lesion, tmp_path):
    arguments = ("-o", "map.nii.gz", "--map", "ih_entropy", "--radius", 3, "--report", "r.html", "--json")
    assert command("features", *files, *arguments).json["table"][0]["voxels"] == lesion[1].data.sum()
    assert vl.read_image(tmp_path / "map.nii.gz").affine == pytest.approx(lesion[0].affine)


def test_the_list_explains_every_column(command, lesion):
    listed = {row["feature"] for row in command("features", "--list", "--json").json["features"]}
    image, mask = (part.data for part in lesion)
    tables = [
        vl.extract_features(image, mask, all=True),
        vl.extract_features(image[..., 6], mask[..., 6], all=True),
        vl.extract_features(*lesion, families="pet"),
    ]
    columns = {
        name
        for table in tables
        for name in table.columns[1:].str.replace(r"_((2|2_5|3)D.*|40|41|50)$", "", regex=True)
    }
    assert listed == columns
    assert "Skewness" in command("features", "--list").out


@pytest.mark.parametrize(
    "arguments",
    [
        "-o mask.nii.gz --map stat_mean",
        "-o f.csv --radius 2",
        "-o f.csv --icc i.csv",
        "-o f.csv --bin-count 0",
        "",
    ],
)
def test_mistakes_exit_with_2_and_write_nothing(command, files, tmp_path, arguments):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    outcome = command("features", *files, *arguments.split())
    assert (outcome.status, "Traceback" in outcome.err) == (2, False)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_table_of_many_regions_has_a_report(lesion, tmp_path):
    image, mask = lesion
    labels = mask.data * (1 + (image.data.argsort(0) % 12))
    vl.write_report(vl.extract_features(image, labels), tmp_path / "r.html")
    assert "Rank correlation" in (tmp_path / "r.html").read_text("utf-8")


def test_a_named_region_heads_its_column_plainly(data, command, tmp_path):
    folder = data / "ibsi" / "ct_phantom"
    options = ("--families", "stat", "-o", "f.csv", "--report", "r.html")
    command("features", folder / "dicom", folder / "rtstruct.dcm", *options)
    assert "region 1 (GTV-1)" in (tmp_path / "r.html").read_text("utf-8")
