"""`gputape doctor`, and the demo."""

import json
import shutil

import pytest
from support.harness import BUILD, GPUTAPE, ROOT, gputape, need, report, run
from support.opencl import CUDA_LOADER, POCL


def examine(*flags, program=GPUTAPE, **options):
    answer = json.loads(run(program, "doctor", "--json", *flags, **options).stdout)
    return {api["name"]: api for api in answer["apis"]}


def test_pocl_is_ready_and_whatever_is_not_has_a_reason():
    apis = examine()
    opencl = apis["opencl"]
    assert opencl["state"] == "ready" and opencl["remedy"] is None
    assert "libOpenCL.so" in opencl["library"] and "PoCL" in opencl["detail"]
    for api in apis.values():
        assert api["detail"] and (api["state"] == "ready" or api["remedy"]), api


def test_the_text_fits_the_terminal(tmp_path):
    text = gputape("doctor", env={"COLUMNS": 70, "OCL_ICD_VENDORS": tmp_path}).stdout
    assert max(len(line) for line in text.splitlines()) <= 70 and "\x1b" not in text
    assert "opencl unavailable the loader finds no device" in " ".join(text.split())
    assert "To do: install your GPU's OpenCL driver" in " ".join(text.split())


def test_library_option(tmp_path):
    loader = need(CUDA_LOADER)
    opencl = examine("--library", f"opencl={loader}")["opencl"]
    assert (opencl["state"], opencl["library"]) == ("ready", str(loader.resolve()))
    no_drivers = {"OCL_ICD_VENDORS": tmp_path}
    assert examine("--library", f"opencl={POCL}", env=no_drivers)["opencl"]["state"] == "ready"
    opencl = examine("--library", f"opencl={ROOT / 'LICENSE'}")["opencl"]
    assert opencl["state"] == "unavailable" and "LICENSE" in opencl["detail"]


@pytest.mark.parametrize(
    ("fault", "limit", "words"),
    [("crash", "100s", "crashed (Segm"), ("exit", "100s", "status 7"), ("hang", "1s", "in 1 s")],
)
def test_a_failing_driver_is_a_diagnosis(fault, limit, words):
    driver = need(BUILD / "tests" / "libopencl_faulty_driver.so")
    apis = examine("--time-limit", limit, env={"FAULT": fault, "OCL_ICD_VENDORS": driver})
    assert apis["opencl"]["state"] == "unavailable" and words in apis["opencl"]["detail"]


def test_a_build_without_the_back_end(tmp_path):
    (tmp_path / "bin").mkdir()
    opencl = examine(program=shutil.copy(GPUTAPE, tmp_path / "bin"))["opencl"]
    assert opencl["state"] == "not_built" and "ocl-icd-opencl-dev" in opencl["remedy"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["--jsn"], "--jsn"), (["cuda"], "cuda"), (["--library", "metal=x"], "API=PATH")],
)
def test_bad_usage_gets_one_line(arguments, cause):
    (line,) = gputape("doctor", *arguments, status=2).stderr.splitlines()
    assert cause in line


def test_the_demo_shows_a_real_report(tmp_path):
    for folder in ("bin", "examples"):
        (tmp_path / folder).symlink_to(BUILD / folder)
    (tmp_path / "nvidia-smi").symlink_to(need("false"))
    without_gpu = ["sh", "-c", 'PATH=$0:$PATH exec "$@"', tmp_path]
    shown = run(*without_gpu, ROOT / "scripts" / "demo", env={"GPUTAPE_BUILD": tmp_path}).stdout
    assert "Mean temperature" in shown and "diffuse" in shown and "heat.c:" in shown
    counts = {
        kernel["name"]: kernel["count"] for kernel in report(tmp_path / "demo.tape")["kernels"]
    }
    assert counts == {"diffuse": 500, "sum_rows": 20}
