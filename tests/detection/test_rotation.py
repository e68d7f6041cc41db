from collections import Counter

import pytest

from hilum.detection.rotation import SAMPLES_PER_TURN, Rotation
from hilum.detection.samples import Patches
from hilum.detection.sites import LabelledScan
from hilum.spec.detection import Sampling
from tests.support.scans import labelled_scans


@pytest.mark.parametrize("with_nodules", [1, 3, 20, 39, 40])
@pytest.mark.parametrize("at_once", [2, 7])
def test_every_scan_gets_its_turn_and_a_nodule_is_always_in_play(with_nodules, at_once):
    rotation = Rotation([n < with_nodules for n in range(40)], at_once, seed=0)
    windows = [rotation.scans(turn) for turn in range(400)]
    assert all(len(set(window)) == at_once and window[0] < with_nodules for window in windows)
    assert all(len(set(windows[n + 1]) - set(windows[n])) <= 1 for n in range(399))
    assert len(Counter(scan for window in windows for scan in window)) == 40


def test_scans_that_all_fit_stay():
    rotation = Rotation([True, False, True], at_once=3, seed=0)
    assert rotation.scans(rotation.turn_of(10**6)) == [0, 1, 2]


def test_patches_open_only_the_scans_in_play_and_announce_them_first():
    opened, expected = set(), set()

    def watched(number, scan):
        return LabelledScan(
            lambda: opened.add(number) or scan.open(), scan.findings, lambda: expected.add(number)
        )

    scans = [watched(*pair) for pair in enumerate(labelled_scans(8))]
    spec = Sampling(patch_voxels=[16] * 3, scans_at_once=2, pasted_nodules=2)
    patches = Patches(scans, {}, spec, seed=0)
    for turn in range(8):
        announced = set(expected)
        opened.clear()
        for sample in range(12):
            patches[turn * SAMPLES_PER_TURN + sample]
        assert len(opened) == 2
        assert turn == 0 or opened <= announced
