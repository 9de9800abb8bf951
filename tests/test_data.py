import gzip
import json

import labels
import numpy as np
import pytest
from labels import code, pixels, save
from PIL import Image
from pycocotools import mask as coco
from pycocotools.coco import COCO

from amodal import InputError
from amodal.data.cutting import find_cuts
from amodal.data.measures import completed
from amodal.data.reading import read_dataset
from amodal.data.writing import write_dataset
from amodal.training.augmentation import Views

EXPECTED = list(labels.occluded_clips(0))


def contents(dataset):
    """In the terms of `labels.occluded_clips`, with each track named by its place in its clip."""
    for video_number, video in enumerate(dataset.videos, 1):
        tracks = {}
        for frame, image in enumerate(video.frames):
            for one in image.annotations:
                track = tracks.setdefault(one.track, len(tracks))
                yield video_number, frame, track, completed(one, image)


def assert_holds_the_clips(dataset):
    assert [video.name for video in dataset.videos] == ["clip1", "clip2", "clip3", "clip4"]
    for found, truth in zip(contents(dataset), EXPECTED, strict=True):
        (*place, one), (video, frame, track, category, whole, shown) = found, truth
        assert (*place, one.category) == (video, frame, track % 10, category)
        assert (one.amodal, one.visible) == (code(whole)["counts"], code(shown)["counts"])
        assert [*one.amodal_box, *one.box] == labels.bbox(whole) + labels.bbox(shown)
        assert (one.amodal_area, one.area) == (whole.sum(), shown.sum())
        assert one.occlusion == pytest.approx(1 - shown.sum() / whole.sum())


@pytest.fixture
def clips(tmp_path):
    return save(tmp_path / "clips.json", labels.sailvos("joint"))


@pytest.mark.parametrize("form", ["raw", "amodal", "visible", "joint", "both", "kins", "kins-2019"])
def test_every_form_of_sailvos_and_kins_reads_the_same(tmp_path, form):
    dataset = read_dataset(save(tmp_path / "a.json", labels.sailvos(form)))
    assert dataset.format == ("kins" if "kins" in form else "sailvos")
    assert_holds_the_clips(dataset)


@pytest.mark.parametrize("format", ["coco", "kins", "sailvos", "youtube-vis"])
def test_json_formats_hold_everything(clips, tmp_path, format):
    lost = write_dataset(read_dataset(clips), format, tmp_path / "out.json")
    assert lost == ["image ids"] * (format == "youtube-vis")
    assert read_dataset(tmp_path / "out.json").format == format
    assert_holds_the_clips(read_dataset(tmp_path / "out.json"))


def test_pycocotools_reads_the_visible_masks_that_are_written(clips, tmp_path):
    write_dataset(read_dataset(clips), "coco", tmp_path / "out.json")
    theirs = COCO(tmp_path / "out.json")
    for entry, truth in zip(theirs.anns.values(), EXPECTED, strict=True):
        assert np.array_equal(theirs.annToMask(entry), truth[-1])


def test_text_formats_hold_what_they_can_and_say_what_they_cannot(amodal_here, clips, tmp_path):
    done = amodal_here("data", "convert", clips, "--to", "mot", "-o", tmp_path / "mot")
    assert "visible masks; amodal masks; the classes car" in done.stderr
    people = [truth for truth in EXPECTED if truth[3] == 3]
    for (*_, one), truth in zip(contents(read_dataset(tmp_path / "mot")), people, strict=True):
        assert list(one.amodal_box) == labels.bbox(truth[4])
        assert one.occlusion == pytest.approx(1 - truth[5].sum() / truth[4].sum())
    done = amodal_here("data", "convert", clips, "--to", "mots", "-o", tmp_path / "mots")
    assert "amodal masks" in done.stderr
    found = [(v, f, one.visible) for v, f, _, one in contents(read_dataset(tmp_path / "mots"))]
    assert found == [(*t[:2], code(t[5])["counts"]) for t in EXPECTED if t[5].any()]
    done = amodal_here("data", "convert", tmp_path / "mot", "--to", "mots", "-o", tmp_path / "x")
    assert done.returncode == 2 and "has no visible masks" in done.stderr
    assert (
        "--overwrite" in amodal_here("data", "convert", clips, "--to", "coco", "-o", clips).stderr
    )


def test_a_motchallenge_sequence_is_read_as_the_benchmark_lays_it_out(tmp_path):
    (tmp_path / "MOT17-02/gt").mkdir(parents=True)
    info = "[Sequence]\nseqLength=4\nimWidth=64\nimHeight=48\n"
    (tmp_path / "MOT17-02/seqinfo.ini").write_text(info)
    rows = "\ufeff2.0,7.0,11,21,5,9,1,1,0.25\r\n\r\n2, 8, 1, 1, 5, 9, 0, 12, 1\r\n2,9,1,1,5,9,0,3,1"
    (tmp_path / "MOT17-02/gt/gt.txt").write_text(rows, "utf-8", newline="")
    (video,) = read_dataset(tmp_path).videos
    assert (video.name, len(video.frames), video.frames[0].size) == ("MOT17-02", 4, (48, 64))
    person, reflection = video.frames[1].annotations
    assert (person.track, person.amodal_box, person.occlusion) == (7, (10, 20, 5, 9), 0.75)
    assert reflection.ignored and not person.ignored
    (tmp_path / "MOT17-02/gt/gt.txt").write_text(rows + "\n2,9,oops,1,5,9\n", "utf-8")
    with pytest.raises(InputError, match="line 5"):
        read_dataset(tmp_path)


def test_youtube_vis_is_read_as_published(tmp_path):
    video = {"id": 5, "height": 2, "width": 3, "file_names": ["ab12/0.jpg", "ab12/5.jpg"]}
    track = {"id": 9, "video_id": 5, "category_id": 3, "occlusion": [None, "no_occlusion"]}
    track |= {"segmentations": [None, {"size": [2, 3], "counts": [1, 3, 2]}], "areas": [None, 3]}
    document = {"videos": [video], "categories": labels.CLASSES, "annotations": [track]}
    (video,) = read_dataset(save(tmp_path / "a.json", document)).videos
    first, second = video.frames
    assert (video.name, first.annotations, second.name) == ("ab12", [], "ab12/5.jpg")
    assert np.array_equal(second.mask(second.annotations[0].visible), [[0, 1, 0], [1, 1, 0]])


def test_cocoa_is_read_whole_or_one_picture_at_a_time(tmp_path):
    shown = pixels((10, 10, 20, 40))
    regions = [
        {"name": "Cup ", "segmentation": [30, 10, 80, 10, 80, 50, 30, 50], "order": 1},
        {"name": "dish", "segmentation": [10, 10, 50, 10, 50, 50, 10, 50], "order": 2},
    ]
    regions[1]["visible_mask"] = code(shown)
    entry = {"image_id": 4, "regions": regions}
    image = {"id": 4, "file_name": "a.jpg", "height": 150, "width": 200}
    (tmp_path / "loose").mkdir()
    Image.new("RGB", (200, 150)).save(tmp_path / "loose/a.jpg")
    whole = save(tmp_path / "all.json", {"images": [image], "annotations": [entry]})
    for path in (whole, save(tmp_path / "loose/a.json", entry), tmp_path / "loose"):
        dataset = read_dataset(path)
        cup, dish = (completed(one, dataset.images[0]) for one in dataset.annotations())
        assert (dataset.format, dataset.categories) == ("cocoa", {1: "cup", 2: "dish"})
        assert (cup.area, cup.occlusion, dish.amodal_area, dish.occlusion) == (2000, 0, 1600, 0.5)


@pytest.mark.parametrize("text", ["", "{}", "7", '{"images": 3}', '{"images": [{}]}', "[1]"])
def test_what_is_no_data_set_is_refused_by_name(tmp_path, text):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=r"a\.json: "):
        read_dataset(tmp_path / "a.json")


def test_the_papers_detector_keeps_clips_five_frames_long():
    levels = [0] * 7 + [200] * 3 + [0] * 10 + [70] * 10 + [200] * 6  # 70 / 3 is below 27
    pictures = [np.full((4, 4, 3), level, np.uint8) for level in levels]
    assert find_cuts(pictures, len(pictures)) == [7]
    assert find_cuts([*pictures, pictures[-1]], len(pictures) + 1) == [7, 30]


def test_cutting_by_list_and_by_detector_agree(amodal_here, tmp_path):
    path = save(tmp_path / "a.json", labels.sailvos("raw", clips=1, frames=14))
    (tmp_path / "clip1/images").mkdir(parents=True)
    for n in range(14):
        Image.new("RGB", (200, 150), (200 * (n >= 6),) * 3).save(
            tmp_path / f"clip1/images/{n:06}.png"
        )
    names = [f"{n:06}.bmp" for n in range(14)]
    listed = {
        "clip1": ["999999.bmp"],
        "clip1__0": [],
        "clip1__6": names[:6],
        "clip1__13": names[6:],
    }
    (tmp_path / "list.json.gz").write_bytes(gzip.compress(json.dumps(listed).encode()))
    amodal_here("data", "cut", path, "-o", tmp_path / "b.json", "--list", tmp_path / "list.json.gz")
    amodal_here("data", "cut", path, "-o", tmp_path / "c.json")
    document = json.loads((tmp_path / "b.json").read_text())
    assert document == json.loads((tmp_path / "c.json").read_text())
    assert [(v["name"], v["num_frames"]) for v in document["videos"]] == [
        ("clip1__6", 6),
        ("clip1__13", 8),
    ]
    assert [image["frame_id"] for image in document["images"]] == [*range(6), *range(8)]
    pairs = {(entry["instance_id"], entry["video_id"]) for entry in document["annotations"]}
    assert len(pairs) == len({id for id, _ in pairs})


def test_synthesized_clips_are_seeded_exact_and_fit_for_training(amodal_here, labelled, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        options = "--clips", 6, "--frames", 8, "--width", 320, "--height", 200, "--seed", seed
        assert (
            amodal_here("data", "synthesize", labelled, "-o", tmp_path / name, *options).returncode
            == 0
        )
    for file in ("labels.json", "clip-0002/000003.jpg"):
        a, b, c = ((tmp_path / name / file).read_bytes() for name in "abc")
        assert a == b != c
    theirs = COCO(tmp_path / "a/labels.json")
    for entries in theirs.imgToAnns.values():
        in_front = np.zeros((200, 320), bool)
        for entry in sorted(entries, key=lambda entry: entry["occlu_depth"]):
            whole, shown = (
                coco.decode(entry[k]) > 0 for k in ("amodal_segmentation", "segmentation")
            )
            assert not (shown & (in_front | ~whole)).any()
            assert entry["occlu_depth"] or np.array_equal(whole, shown)
            in_front |= whole
    assert {e["video_id"] for e in theirs.anns.values() if e["occlude_rate"] == 1} == {*range(1, 7)}
    sheet = "-o", tmp_path / "sheet.png"
    assert amodal_here("data", "check", tmp_path / "a/labels.json", *sheet).returncode == 0
    views = Views(read_dataset(tmp_path / "a/labels.json"))
    assert all(obj.exact for obj in views.pair(0)[0].objects)
    assert "not empty" in amodal_here("data", "synthesize", labelled, "-o", tmp_path / "a").stderr


def test_check_names_every_kind_of_fault(amodal_here, tmp_path):
    document = labels.sailvos("amodal", clips=1, frames=3)
    (tmp_path / "clip1/images").mkdir(parents=True)
    Image.new("RGB", (200, 150)).save(tmp_path / "clip1/images/000000.png")
    Image.new("RGB", (20, 15)).save(tmp_path / "clip1/images/000001.png")
    document["images"].append(document["images"][0])
    entries = document["annotations"]
    entries[1]["id"] = 1
    entries[2]["segmentation"] = code(pixels((0, 0, 0, 0)))
    entries[3]["visible_mask"] = code(pixels((0, 0, 200, 150)))
    entries[4]["visible_mask"] = {"size": [9, 8], "counts": [72]}
    path = save(tmp_path / "a.json", document)
    done = amodal_here("data", "check", path, "-o", tmp_path / "sheet.png")
    assert done.returncode == 3 and Image.open(tmp_path / "sheet.png").width == 1600
    for fault in (
        "image id 100 is used twice",
        "000001.png: is 20x15",
        "000002.png: picture is missing",
        "annotation 1: its id is used 2 times",
        "annotation 3: its mask is empty",
        "outside its amodal mask",
        "annotation 5: its mask is 8x9",
    ):
        assert fault in done.stdout


@pytest.mark.parametrize("format", ["mot", "mots"])
def test_text_keeps_frame_numbers_after_an_empty_first_frame(tmp_path, format):
    document = labels.sailvos("joint", clips=1, frames=3)
    people = [e for e in document["annotations"] if e["category_id"] == 3 and e["image_id"] > 100]
    path = save(tmp_path / "a.json", document | {"annotations": people})
    write_dataset(read_dataset(path), format, tmp_path / "clip1.txt")
    (tmp_path / "clip1").mkdir()
    for n in range(3):
        Image.new("RGB", (200, 150)).save(tmp_path / f"clip1/{n:06}.jpg")
    frames = read_dataset(tmp_path / "clip1.txt").images
    assert [bool(frame.annotations) for frame in frames] == [False, True, True]


def test_numbers_written_as_text_or_with_exponents_are_read(tmp_path):
    document = labels.sailvos("joint")
    for entry in document["images"]:
        entry["frame_id"] = str(entry["frame_id"] + 5)
    for entry in document["annotations"]:
        entry |= {"category_id": str(entry["category_id"]), "id": None}
    assert_holds_the_clips(read_dataset(save(tmp_path / "a.json", document)))
    np.savetxt(tmp_path / "a.txt", [[2, 1, 5, 5, 10, 10, 0.4, -1, -1, -1]], delimiter=",")
    (one,) = read_dataset(tmp_path / "a.txt").images[1].annotations
    assert (one.amodal_box, one.score) == ((4, 4, 10, 10), 0.4)


def test_a_hidden_object_of_a_run_gets_an_empty_visible_box(tmp_path):
    results = labels.predictions(noise=0)
    write_dataset(read_dataset(labels.write_runs(tmp_path, results)), "coco", tmp_path / "a.json")
    written = json.loads((tmp_path / "a.json").read_text())["annotations"]
    assert [entry["bbox"] for entry in written] == [result["bbox"] for result in results]
