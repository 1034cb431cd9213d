"""Has nibabel and tifffile write volumes and stacks, and read what dyseg makes of them: check_volumes.py PROGRAM"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import onnxruntime
import tifffile
from nibabel.eulerangles import euler2mat
from report import Report, norm

PROGRAM = Path(sys.argv[1]).resolve()
MODEL = Path("tests/fixtures/format_3").resolve()
MASKS = Path("output/result/pseudo_color_prediction")
RANDOM = np.random.default_rng(0)


def dyseg(*words):
    subprocess.run([PROGRAM, *words, "--model_path", MODEL], check=True, stdout=subprocess.DEVNULL)


def two_modalities(shape):
    organ = np.kron(RANDOM.random([side // 4 + 1 for side in shape]) < 0.3, np.ones([4] * len(shape)))
    organ = organ[tuple(slice(side) for side in shape)]
    return [(gain * organ + RANDOM.integers(300, 500, shape)).astype("uint16") for gain in (200, -120)]


def check_nifti(report):
    affine = nibabel.affines.from_matvec(euler2mat(0.2, -0.1, 0.15) * [0.8, 2.5, 1.1], [-30, 12, 7])
    voxels = two_modalities((19, 6, 23))
    results, errors = [], []
    for i in range(12):
        turn = np.column_stack([RANDOM.permutation(3), RANDOM.choice([-1, 1], 3)])
        for k, values in enumerate(voxels):
            scan = (nibabel.Nifti2Image if i % 3 == 0 else nibabel.Nifti1Image)(values, affine).as_reoriented(turn)
            if i % 2 == 0:
                scan.set_qform(scan.affine, 1)
                scan.set_sform(None, 0)
            nibabel.save(scan, f"{i}_000{k}.nii.gz")
        dyseg("infer", f"{i}_0000.nii.gz")
        given, mask = nibabel.load(f"{i}_0000.nii.gz"), nibabel.load(MASKS / f"{i}.nii.gz")
        assert (mask.shape, mask.header.get_zooms()) == (given.shape, given.header.get_zooms())
        errors.append(np.abs(mask.affine - given.affine).max())
        results.append(nibabel.as_closest_canonical(mask).get_fdata())
    report.at_most("NIfTI in 12 orientations: error of the affine", max(errors), 0)
    report.at_most("voxels of the anatomy that differ", sum((own != results[0]).sum() for own in results), 0)
    report.above(
        "their Dice with the organ",
        2 * results[0][voxels[0] > 499].sum() / (results[0].sum() + (voxels[0] > 499).sum()),
        0.6,
    )


def check_tiff(report):
    kinds = {
        "ImageJ": ("TZYX", {"imagej": True, "resolution": (4, 2)}, {"spacing": 3.5, "unit": "um", "finterval": 2}),
        "OME": ("ZTYX", {"ome": True}, {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3.5}),
        "tifffile": ("TZYX", {}, {}),
    }
    voxels = two_modalities((2, 5, 20, 24))
    results = []
    for name, (axes, options, scales) in kinds.items():
        for k, values in enumerate(voxels):
            stored = np.einsum(f"TZYX->{axes}", values)
            tifffile.imwrite(f"{name}_000{k}.tif", stored, metadata={"axes": axes, **scales}, **options)
        dyseg("infer", f"{name}_0000.tif")
        with tifffile.TiffFile(f"{name}_0000.tif") as given, tifffile.TiffFile(MASKS / f"{name}.tif") as mask:
            stated = (
                tifffile.xml2dict(mask.ome_metadata)["OME"]["Image"]["Pixels"] if mask.is_ome else mask.imagej_metadata
            )
            same = [stated[key] == value for key, value in scales.items()]
            same += [mask.series[0].axes == axes, mask.pages[0].resolution == given.pages[0].resolution]
            report.at_most(f"{name}: axes and scales that differ", same.count(False), 0)
            results.append(np.einsum(f"{axes}->TZYX", mask.asarray()))
    report.at_most("voxels that differ between those", sum((own != results[0]).sum() for own in results), 0)
    report.above("their share of the organ", results[0].mean(), 0.1)


def check_export(report):
    """The fixture has a threshold, neighbours and padding."""
    scans = [nibabel.load(MODEL / f"scan_000{k}.nii").get_fdata() for k in (0, 1)]
    bands = [((scan - scan.mean()) / scan.std()).transpose(1, 2, 0)[:, ::-1] for scan in scans]
    image = np.stack([band[z] for z in (0, 0, 1, 2, 3) for band in bands]).astype("float32")
    dyseg("export", "--output", "model.onnx")
    found, expected = (
        onnxruntime.InferenceSession("model.onnx").run(["logits"], {"image": image[None]})[0],
        np.load(MODEL / "logits.npy"),
    )
    report.at_most("a volume's slice in ONNX Runtime: relative L2", norm(found[0] - expected) / norm(expected), 1e-4)


def main():
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for check in (check_nifti, check_tiff, check_export):
            check(report)
    return report.finish()


if __name__ == "__main__":
    sys.exit(main())
