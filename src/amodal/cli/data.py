from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from amodal.cli import options, terminal
from amodal.cli.terminal import count, say, warn
from amodal.errors import InputError

app = Typer(help="Make, split, convert and check labelled data.", no_args_is_help=True)
Labels = Annotated[Path, Argument(metavar="LABELS", help="Labels in any known format.")]
Output = Annotated[Path, Option("--output", "-o")]
Format = Literal["coco", "kins", "sailvos", "youtube-vis", "mot", "mots"]
FAULTS_SHOWN = 50


@app.command()
def synthesize(
    labels: Labels,
    output: Output,
    clips: Annotated[int, Option(min=1)] = 20,
    frames: Annotated[int, Option(min=1, help="In each clip.")] = 48,
    width: Annotated[int, Option(min=64, max=8192)] = 854,
    height: Annotated[int, Option(min=64, max=8192)] = 480,
    seed: Annotated[int, Option(min=0)] = 0,
    images: options.Images = None,
) -> None:
    """Make clips of labelled objects moving over one another, with exact amodal labels."""
    from amodal.data import synthesis
    from amodal.data.reading import read_dataset

    source, size = read_dataset(labels, images), (height, width)
    with terminal.progress("Synthesizing") as report:
        made = synthesis.synthesize(
            source, output, report, clips=clips, frames=frames, size=size, seed=seed
        )
    say(f"{count(clips, 'clip')} of {count(frames, 'frame')} -> {made.path}")


@app.command()
def cut(
    labels: Labels,
    output: Output,
    cut_list: Annotated[
        Path | None, Option("--list", help="The published cut list; otherwise cuts are detected.")
    ] = None,
    to: Annotated[Format | None, Option(help="By default, the format of LABELS.")] = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Split labelled videos at jump cuts, as SAIL-VOS-cut was made."""
    from amodal.data.cutting import cut_by_detector, cut_by_list
    from amodal.data.reading import read_dataset
    from amodal.data.writing import TARGETS, write_dataset

    whole = read_dataset(labels, images)
    with terminal.progress("Finding cuts") as report:
        clips = cut_by_list(whole, cut_list) if cut_list else cut_by_detector(whole, report)
    format = to or (whole.format if whole.format in TARGETS else "coco")
    _say_lost(format, write_dataset(clips, format, output, overwrite))
    if left_out := len(whole.images) - len(clips.images):
        warn(f"left out {count(left_out, 'frame')} that the list puts in no clip")
    say(f"{count(len(whole.videos), 'video')} in {count(len(clips.videos), 'clip')} -> {output}")


@app.command()
def convert(
    labels: Annotated[Path, Argument(metavar="SOURCE", help="Labels in any format, or runs.")],
    output: Output,
    to: Annotated[Format, Option(help="mot and mots give a folder, unless -o ends in .txt.")],
    truth: Annotated[
        Path | None, Option(help="Write runs as a list of results, with this file's ids.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write labels or runs in another format, and say what it cannot hold."""
    from amodal.data.reading import read_dataset
    from amodal.data.writing import write_as_results, write_dataset

    dataset = read_dataset(labels)
    if truth:
        for note in write_as_results(dataset, read_dataset(truth), to, output, overwrite):
            warn(note)
    else:
        _say_lost(to, write_dataset(dataset, to, output, overwrite))
    say(f"{count(len(dataset.images), 'picture')} from {dataset.format} to {to} -> {output}")


@app.command()
def check(
    labels: Labels,
    output: Annotated[Path, Option("--output", "-o", help="The sheet.")] = Path(
        "contact-sheet.jpg"
    ),
    images: options.Images = None,
    everything: Annotated[bool, Option("--all", help="Print every fault.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Name the faults in labels, and draw a contact sheet. Exits 3 if there are any."""
    from amodal.data.checking import contact_sheet, find_faults
    from amodal.data.reading import read_dataset
    from amodal.media.pictures import is_picture, write_picture

    if not is_picture(output):
        raise InputError(f"{output}: name a picture, such as sheet.jpg")
    if output.exists() and output.name != "contact-sheet.jpg" and not overwrite:
        raise InputError(f"{output}: exists; add --overwrite to replace it")
    faults: list[str] = []
    dataset = read_dataset(labels, images, faults)
    with terminal.progress("Checking") as report:
        found = find_faults(dataset, report)
    faults += [fault for _, fault in found]
    for fault in faults if everything else faults[:FAULTS_SHOWN]:
        say(fault)
    if len(faults) > FAULTS_SHOWN and not everything:
        say(f"... and {len(faults) - FAULTS_SHOWN} more; --all prints them")
    write_picture(output, contact_sheet(dataset, [image for image, _ in found]))
    pictures = count(len(dataset.images), "picture")
    say(f"{dataset.format}: {count(len(faults), 'fault')} in {pictures} -> {output}")
    raise Exit(terminal.DAMAGED if faults else 0)


def _say_lost(format: str, lost: list[str]) -> None:
    if lost:
        warn(f"{format} cannot hold: {'; '.join(lost)}")
