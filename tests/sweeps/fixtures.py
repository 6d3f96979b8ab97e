import dcm

SMALL_SCENARIO = {
    "kind": "znn",
    "rounds": 12,
    "equation": {"P": [["3+sin(t)", 1], [0, 2]], "Q": ["cos(t)", "t"], "noise": 0.01},
    "groups": [{"model": "znn1", "workers": 3}],
}

FAULTY_PLUGIN = """
@dcm.activation
def faulty(error, *, fault: str = "none", log: str = ""):
    if log and not error[1, 0]:  # in round 0
        with open(log, "a") as file:
            file.write(fault + "\\n")
    if fault == "exception":
        raise KeyError("oops")
    if fault == "crash":
        os.kill(os.getpid(), 9)
    return error
"""


def run_small_sweep(output_directory, seeds=2, **options):
    return dcm.sweep(SMALL_SCENARIO, output_directory, seeds=seeds, **options)


def read_all_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_samples(path, coefficient):
    path.parent.mkdir(exist_ok=True)
    rows = (f"{index / 10},2,{coefficient * index * index}\n" for index in range(12))
    path.write_text("t,P_1_1,Q_1_1\n" + "".join(rows))
