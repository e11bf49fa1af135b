"""Telling scans from masks by their names, and which belong together.

A path is cut into words. Words for a role (`images`, `mask`) or a channel (`flair`) are set aside, and what
is left names the case: `imagesTr/liver_7_0000.nii.gz` and `labelsTr/liver_7.nii.gz` are both `liver 7`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from voxlearn.io.image_files import ending

Key = tuple[str, ...]

_MASK = re.compile(r"(brain|lesion|tumou?r)?(masks?|rois?)")
_LABELS = re.compile(
    r"labels?(tr|ts|map)?|lbl|[ad]?segs?|segmentations?|annotations?|gt|(ground)?truth|scribbles?"
)
_ROLES = {"mask": _MASK, "labels": _LABELS}
_FINDING = re.compile(r"lesions?|tumou?rs?|gtv|ctv|ptv|manual")  # a mask only beside a scan of the same name
_FILLER = re.compile(
    r"images?(tr|ts)?|imgs?|imaging|scans?|volumes?|vol|dicoms?|dcm|nifti|nii|anat|derivatives|ground"
)
_T1 = ("t1", "t1w", "t1n", "t1ce", "t1c", "t1gd")
_CHANNELS = (*_T1, "t2", "t2w", "flair", "t2f", "pd", "pdw", "adc", "dwi", "ct", "pet")
_NUMBERED_CHANNEL = re.compile(r"imagest[rs]/.*_(000\d)$")  # nnU-Net's layout


@dataclass(frozen=True)
class Name:
    """What a path says of its file."""

    path: PurePath
    key: Key
    """The words that name its case."""
    role: str
    """One of image, mask and labels."""
    channel: str = ""


@dataclass
class Group:
    """One case: its channels by name, and its masks."""

    channels: dict[str, Name] = field(default_factory=dict)
    masks: list[Name] = field(default_factory=list)

    @property
    def first(self) -> Name:
        return next(iter(self.channels.values()))


def parse_name(path: PurePath) -> Name:
    """Read a path that is relative to the folder being listed."""
    text = path.as_posix().lower()
    text = text.removesuffix(ending(path)).removesuffix(".ome")
    channel = ""
    if numbered := _NUMBERED_CHANNEL.search(text):
        text, channel = text[:-5], numbered[1]
    role, parts = "image", []
    for part in text.split("/"):
        kept = []
        for word in re.findall(r"[^\W_]+", part):
            stem = word.rstrip("0123456789")
            role_of_word = next((role for role, words in _ROLES.items() if words.fullmatch(stem)), None)
            role = role_of_word or role
            if word in _CHANNELS:
                channel = word
            elif not (role_of_word or _FILLER.fullmatch(stem)):
                kept.append(word)
            elif stem != word:  # the 7 of mask7
                kept.append(word.removeprefix(stem))
        parts.append(kept)
    return Name(path, _without_repeats(parts), role, channel)


def pair_names(names: Sequence[Name]) -> tuple[list[Group], list[Name]]:
    """The cases, and the masks that fit no scan or several."""
    scan_keys = {name.key for name in names if name.role == "image"}
    masks = [name for name in names if name.role != "image" or _is_finding(name, scan_keys)]
    by_key: dict[Key, list[Group]] = defaultdict(list)
    by_start: dict[Key, list[Group]] = defaultdict(list)
    by_folder: dict[PurePath, list[Group]] = defaultdict(list)
    for name in sorted(set(names) - set(masks), key=lambda name: (name.key, name.path)):
        group = next((each for each in by_key[name.key] if _is_further_channel(name, each)), None)
        if group is None:
            by_key[name.key].append(group := Group())
            by_folder[name.path.parent].append(group)
            for length in range(1, len(name.key)):
                by_start[name.key[:length]].append(group)
        group.channels[name.channel] = name

    unmatched = []
    for mask in masks:
        # The scan has the mask's name, or the start of it, or a longer one; or else it shares its folder.
        starts = (by_key.get(mask.key[:length]) for length in range(len(mask.key) - 1, 0, -1))
        found = by_key.get(mask.key) or next(filter(None, starts), None) or by_start.get(mask.key)
        found = found or [each for each in by_folder.get(mask.path.parent, ()) if _numbers_agree(mask, each)]
        if len(found) > 1:  # one scan in two formats
            found = [each for each in found if ending(each.first.path) == ending(mask.path)]
        if len(found) == 1:
            found[0].masks.append(mask)
        else:
            unmatched.append(mask)
    return [group for groups in by_key.values() for group in groups], unmatched


def usual_channels(groups: Sequence[Group]) -> list[str]:
    """The channels that most cases have, T1 first; none unless there are several."""
    counts = Counter(channel for group in groups for channel in group.channels if channel)
    named = sum("" not in group.channels for group in groups)
    usual = sorted(channel for channel, count in counts.items() if count > 2 / 3 * named)
    usual.sort(key=lambda channel: _CHANNELS.index(channel) if channel in _CHANNELS else 0)
    return usual if len(usual) > 1 else []


def _without_repeats(parts: list[list[str]]) -> Key:
    """A file's name often starts by repeating its folders', as in `sub-01/ses-2/sub-01_ses-2_T1w`."""
    key: list[str] = []
    for words in parts:
        shared = max(count for count in range(len(words) + 1) if key[len(key) - count :] == words[:count])
        key += words[shared:]
    return tuple(key)


def _is_finding(name: Name, scan_keys: set[Key]) -> bool:
    return bool(name.key and _FINDING.fullmatch(name.key[-1]) and name.key[:-1] in scan_keys)


def _is_further_channel(name: Name, group: Group) -> bool:
    return bool(name.channel) and name.channel not in group.channels and "" not in group.channels


def _numbers_agree(mask: Name, group: Group) -> bool:
    """Sharing a folder is not enough for `case1.nii` and `case2_mask.nii`."""
    folder = len(parse_name(mask.path.parent).key)
    own, other = (set(re.findall(r"\d+", " ".join(name.key[folder:]))) for name in (mask, group.first))
    return not own or not other or own == other
