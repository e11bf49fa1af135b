"""Telling scans from masks by their names, and which belong together.

A path is cut into words. Words for a role (`images`, `mask`) or a channel (`flair`) are set aside, and what
is left names the case: `imagesTr/liver_7_0000.nii.gz` and `labelsTr/liver_7.nii.gz` are both `liver 7`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from voxlearn.io.image_files import ending

Key = tuple[str, ...]

_MASK = re.compile(r"(brain|lesion|tumou?r)?(masks?|rois?)")
_LABELS = re.compile(
    r"labels?(tr|ts|map)?|lbl|[ad]?segs?|segmentations?|annotations?|gt|(ground)?truth|scribbles?"
)
_ROLES = {"mask": _MASK, "labels": _LABELS}
_FINDING = re.compile(r"lesions?|tumou?rs?|[gcp]tv[tpn]?|manual")  # a mask only beside a scan of its name
_FILLER = re.compile(
    r"images?(tr|ts)?|imgs?|imaging|scans?|volumes?|vol|dicoms?|dcm|nifti|nii|anat|derivatives|ground"
)
_TRUTH = re.compile(r"gt|(ground)?truth|lesions?|lesionmasks?")  # even if it is called a mask too
# What a mask's name may add to its scan's. Any other word could as well name another patient or visit.
_DESCRIPTION = re.compile(
    rf"{_FINDING.pattern}|brain|liver|lungs?|kidneys?|spleen|heart|prostate|pancreas|breast|bone|body|organs?"
    r"|nodules?|mass|cells?|nuclei|vessels?|wmh?|gm|csf|left|right|whole|core|o?edema|binary|bin|final|auto"
    r"|pred(iction)?|reader|rater|observer|expert|consensus|corrected|desc"
)
_OWN_NUMBER = re.compile(r"(?!000\d$)\d+")  # as in P1_2, which is not P1; but not nnU-Net's channel
_MOST_FORMATS = 8
_MOST_ROLES = 10  # files of one case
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
    after_role: int = 0
    """How many words of the key follow the word for its role, as the 2 of `a_mask_2` does."""


@dataclass
class Group:
    """One case: its channels by name, and its masks."""

    channels: dict[str, Name] = field(default_factory=dict)
    masks: list[Name] = field(default_factory=list)

    @property
    def first(self) -> Name:
        return next(iter(self.channels.values()))


def parse_names(paths: Sequence[PurePath], holds_labels: Callable[[PurePath], bool]) -> list[Name]:
    """Read the paths. If no known word marks a mask, a few files are opened to learn the words that do."""
    names = [parse_name(path) for path in paths]
    if any(name.role != "image" for name in names):
        return names
    files: dict[str, list[PurePath]] = defaultdict(list)
    for name in names:
        for stem in {word.rstrip("0123456789") for word in name.key} - {""}:
            files[stem].append(name.path)
    common = {stem: own for stem, own in files.items() if len(paths) / _MOST_ROLES <= len(own) < len(paths)}
    of_masks = {
        stem for stem, own in common.items() if len(own) > 1 and all(map(holds_labels, [*own[:2], *own[-2:]]))
    }
    scans = set(paths).difference(*(files[stem] for stem in of_masks))
    if not (of_masks and scans) or holds_labels(min(scans)):
        return names
    of_scans = {stem for stem, own in common.items() if set(own) == scans}
    return [parse_name(path, of_masks, of_scans) for path in paths]


def parse_name(path: PurePath, of_masks: Collection[str] = (), of_scans: Collection[str] = ()) -> Name:
    """Read a path that is relative to the folder being listed, with any further words for the roles."""
    text = path.as_posix().lower()
    text = text.removesuffix(ending(path)).removesuffix(".ome").removesuffix(".zip")
    channel = ""
    if numbered := _NUMBERED_CHANNEL.search(text):
        text, channel = text[:-5], numbered[1]
    role, parts = "image", []
    for part in text.split("/"):
        kept: list[str] = []
        role_at = None
        for word in re.findall(r"[^\W_]+", part):
            stem = word.rstrip("0123456789")
            role_of_word = next((role for role, words in _ROLES.items() if words.fullmatch(stem)), None)
            role_of_word = "labels" if stem in of_masks else role_of_word
            role = role_of_word or role
            if role_of_word and kept:
                role_at = len(kept)
            if word in _CHANNELS:
                channel = word
            elif not (role_of_word or stem in of_scans or _FILLER.fullmatch(stem)):
                kept.append(word)
            elif stem != word:  # the 7 of mask7
                kept.append(word.removeprefix(stem))
        parts.append(kept)
    if role == "mask" and any(map(_TRUTH.fullmatch, re.findall("[a-z]+", part))):
        role = "labels"
    return Name(path, _without_repeats(parts), role, channel, len(kept[role_at:]) if role_at else 0)


def pair_names(names: Sequence[Name]) -> tuple[list[Group], list[Name]]:
    """The cases, and the masks that fit no scan or several."""
    scan_keys = {name.key for name in names if name.role == "image"}
    names = [replace(name, role="labels") if _is_finding(name, scan_keys) else name for name in names]
    masks = [name for name in names if name.role != "image"]
    by_key: dict[Key, list[Group]] = defaultdict(list)
    by_start: dict[Key, list[Group]] = defaultdict(list)
    by_folder: dict[tuple[PurePath, frozenset[str] | None], list[Group]] = defaultdict(list)
    for name in sorted(set(names) - set(masks), key=lambda name: (name.key, name.path)):
        group = next((each for each in by_key[name.key] if _is_further_channel(name, each)), None)
        if group is None:
            by_key[name.key].append(group := Group())
            for numbers in (None, _numbers(name)):
                by_folder[name.path.parent, numbers].append(group)
            for length in range(1, len(name.key)):
                if not _OWN_NUMBER.fullmatch(name.key[length]):
                    by_start[name.key[:length]].append(group)
        group.channels[name.channel] = name

    # A word that describes masks recurs among them, and no scan has it.
    of_scans = {word for key in by_key for word in key}
    counts = Counter(word for mask in masks for word in set(mask.key) - of_scans)
    recurring = {word for word, count in counts.items() if count > 1 and not word.isdigit()}

    def describe(words: Key) -> bool:
        return all(word in recurring or _DESCRIPTION.fullmatch(word.rstrip("0123456789")) for word in words)

    def candidates(mask: Name) -> list[Group]:
        """The scan has the mask's name, or the start of it, or a longer one; or else it shares its folder."""
        named = mask.key[: len(mask.key) - mask.after_role]
        for length in range(len(mask.key), -1 if not mask.key else 0, -1):
            if mask.key[:length] in by_key and (
                describe(named[length:]) or _is_numbered_finding(named[length:])
            ):
                return by_key[mask.key[:length]]
        if mask.key in by_start:
            return by_start[mask.key]
        folder, numbers = mask.path.parent, _numbers(mask)
        found = by_folder.get((folder, numbers or None)) or by_folder.get((folder, frozenset()), [])
        words = tuple(word for word in _own_words(mask) if not word.isdigit())
        if len(found) > _MOST_FORMATS or describe(words):
            return found
        return [group for group in found if not _own_words(group.first)]  # such as t1.nii

    unmatched = []
    for mask in masks:
        found = candidates(mask)
        if 1 < len(found) <= _MOST_FORMATS:  # one scan in two formats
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
    return bool(
        name.role == "image" and name.key and _FINDING.fullmatch(name.key[-1]) and name.key[:-1] in scan_keys
    )


def _is_further_channel(name: Name, group: Group) -> bool:
    return bool(name.channel) and name.channel not in group.channels and "" not in group.channels


def _is_numbered_finding(words: Key) -> bool:
    """Such as the end of `P1_lesion_2`."""
    return len(words) == 2 and bool(_DESCRIPTION.fullmatch(words[0])) and words[1].isdigit()


def _own_words(name: Name) -> Key:
    """The words of the key that its folders do not give."""
    return name.key[len(parse_name(name.path.parent).key) :]


def _numbers(name: Name) -> frozenset[str]:
    """Sharing a folder is not enough for `case1.nii` and `case2_mask.nii`."""
    return frozenset(re.findall(r"\d+", " ".join(_own_words(name))))
