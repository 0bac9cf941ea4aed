"""Each mistake gives one message, with its file, line and key, and exit status 2."""

import pytest

# Five lines that are valid alone. A case's own text follows from line 6, in the source's table.
BASE = """\
[pipelines.yard]
stages = [{ type = "preprocess", color = "gray" }, { type = "motion" }]
[sources.gate]
type = "video"
uri = "gate.mp4"
"""

AFTER_BASE = {
    "unknown key": (
        "ring_slot = 2",
        '6: sources.gate.ring_slot: unknown key; did you mean "ring_slots"?',
    ),
    "wrong type": ('loop = "yes"', "6: sources.gate.loop: must be true or false, not text"),
    "range": ("ring_slots = 0", "6: sources.gate.ring_slots: must be from 1 to 65536, not 0"),
    "choice": (
        'overflow = "blok"',
        "6: sources.gate.overflow: must be one of block, drop_oldest, drop_newest; "
        'did you mean "block"?',
    ),
    "the type's own test": (
        'launch = "videotestsrc"',
        "6: sources.gate.launch: cannot be set together with uri",
    ),
    "the type's own test, beside a key that all take": (
        'ring_slots = 0\nlaunch = "videotestsrc"',
        "6: sources.gate.ring_slots: must be from 1 to 65536, not 0",
        "7: sources.gate.launch: cannot be set together with uri",
    ),
    "date with no time": (
        "start_time = 2026-03-01",
        "6: sources.gate.start_time: must be a date and time from 1970 to 2200, such as "
        "2026-03-01T09:30:00Z",
    ),
    "unknown pipeline": (
        'pipeline = "yrad"',
        '6: sources.gate.pipeline: unknown pipeline "yrad"; did you mean "yard"?',
    ),
    "which pipeline": (
        "[pipelines.other]",
        "3: sources.gate.pipeline: is required, since there are 2 pipelines",
    ),
    "unknown source type": (
        '[sources.b]\ntype = "vidoe"\nuri = "b.mp4"',
        '7: sources.b.type: unknown source type "vidoe"; did you mean "video"?',
    ),
    "no type": ('[sources.b]\nuri = "b.mp4"', "6: sources.b.type: is required"),
    "no uri": (
        '[sources.b]\ntype = "video"',
        "6: sources.b.uri: is required, unless launch is set",
    ),
    "source is no table": ('[sources]\nb = "b.mp4"', "7: sources.b: must be a table, not text"),
    "disabled source": (
        "enabled = false\nloop = 1",
        "7: sources.gate.loop: must be true or false, not a whole number",
    ),
    "empty name": (
        '[sinks.""]\ntype = "jsonl"',
        "6: sinks.: a name must have from 1 to 200 bytes, not 0",
    ),
    "name of a glob's file": (
        '[sources.b]\ntype = "video"\nuri = "*"\n[sources."b/c"]\ntype = "video"\nuri = "c"',
        '9: sources.b/c: this name is kept for a file of the source "b"',
    ),
    "label name": (
        'labels = { "my site" = "north" }',
        '6: sources.gate.labels: "my site" is no Prometheus label name: use a to z, A to Z, 0 to 9 '
        "and _, and start with neither a digit nor __",
    ),
    "label clash": (
        'labels = { type = "dome" }',
        '6: sources.gate.labels: "type" is a label that penstock_source_info has already',
    ),
    "unset variable": (
        'overflow = "${PENSTOCK_UNSET}"',
        "6: sources.gate.overflow: the environment variable PENSTOCK_UNSET is not set",
    ),
    "malformed variable": (
        'password = "hunter${2"',
        "6: sources.gate.password: a variable is written ${NAME}, and a dollar sign $$",
    ),
    "unknown template": (
        '[sources.b]\ntemplate = "camra"\n[templates.camera]\ntype = "video"',
        '7: sources.b.template: unknown template "camra"; did you mean "camera"?',
    ),
    "template of two sources": (
        'template = "t"\n[sources.b]\ntemplate = "t"\nuri = "b"\n'
        '[templates.t]\ntype = "video"\nlop = true',
        '12: templates.t.lop: unknown key; did you mean "loop"?',
    ),
    "unused template": (
        "[templates.t]\nlop = true",
        '7: templates.t.lop: unknown key; did you mean "loop"?',
    ),
    "template cycle": (
        'template = "t"\n[templates.t]\ntemplate = "t"',
        "8: templates.t.template: templates use each other in a cycle",
    ),
    "override of an unknown stage": (
        "stages.moton.threshold = 9",
        '6: sources.gate.stages.moton: unknown stage "moton"; did you mean "motion"?',
    ),
    "override of a shape": (
        "stages.preprocess.width = 9",
        "6: sources.gate.stages.preprocess.width: cannot differ by source; set it on the "
        "pipeline's stage, or use another pipeline",
    ),
    "override in a template": (
        'template = "t"\n[templates.t.stages.motion]\nthreshold = 0',
        "8: templates.t.stages.motion.threshold: must be from 1 to 254, not 0",
    ),
    "sink input": (
        '[sinks.out]\ntype = "jsonl"\ninputs = [\n"health",\n"yard.moton"]',
        '10: sinks.out.inputs[1]: "yard.moton" matches no stage; did you mean "yard.motion"?',
    ),
    "sink input with no records": (
        '[sinks.out]\ntype = "jsonl"\ninputs = "yard.pre*"',
        '8: sinks.out.inputs: "yard.pre*" gives no records',
    ),
    "where": (
        '[sinks.out]\ntype = "jsonl"\nwhere = { event = "enter" }',
        "8: sinks.out.where.event: must be pipeline, source, stage, labels.NAME or data.FIELD",
    ),
    "the sink's own test": (
        '[sinks.out]\ntype = "jsonl"\nkeep = 2',
        "8: sinks.out.keep: needs rotate_mb",
    ),
    "listen": (
        '[service]\nlisten = "localhost:99999"',
        '7: service.listen: must be HOST:PORT, such as "127.0.0.1:9464", or "" for none',
    ),
    "device": ('[service]\ndevice = "gpu"', "7: service.device: must be auto, cpu, cuda or cuda:N"),
    "two tokens": (
        '[service]\ntoken = "a"\ntoken_file = "b"',
        "8: service.token_file: give token or token_file, not both",
    ),
    "token that no request could match": (
        '[service]\ntoken = "a "',
        "7: service.token: must not end in a space",
    ),
    "unknown section": ("[sink.out]", '6: sink: unknown key; did you mean "sinks"?'),
    "line break in a key": (
        '"lo\\nop" = true',
        '6: sources.gate.lo\\x0aop: unknown key; did you mean "loop"?',
    ),
}

# A source, an override and a sink that lean on the stages, and must not add to the noise. A case's
# own text follows from line 9, in the pipeline's table.
USERS_OF_STAGES = """\
[sources.gate]
type = "video"
uri = "gate.mp4"
stages.motion.threshold = 20
[sinks.out]
type = "jsonl"
inputs = ["yard.motion"]
[pipelines.yard]
"""


def stages(*tables):
    """The first is on line 10."""
    return "stages = [\n" + "".join(f"{{ {table} }},\n" for table in tables) + "]\n"


PREPROCESS = 'type = "preprocess"'
MOTION = 'type = "motion"'

IN_PIPELINE = {
    "unknown stage type": (
        stages(PREPROCESS, 'type = "moton", threshold = 3'),
        '11: pipelines.yard.stages[1].type: unknown stage type "moton"; did you mean "motion"?',
    ),
    "unknown type of an input": (
        stages('type = "preproces"', MOTION + ', inputs = ["preprocess"]'),
        '10: pipelines.yard.stages[0].type: unknown stage type "preproces"; '
        'did you mean "preprocess"?',
    ),
    "misspelt stages": (
        "stage = []",
        '9: pipelines.yard.stage: unknown key; did you mean "stages"?',
    ),
    "stages is a table": (
        "[pipelines.yard.stages]",
        "9: pipelines.yard.stages: must be a list, not a table",
    ),
    "stage parameter": (
        stages(PREPROCESS + ", width = 1.5", MOTION),
        "10: pipelines.yard.stages[0].width: must be a whole number, not a real number",
    ),
    "block for video": (
        "block = 512\n" + stages(PREPROCESS, MOTION),
        "9: pipelines.yard.block: is for samples, and this pipeline gets video",
    ),
    "lanes": (
        "lanes = 33\n" + stages(PREPROCESS, MOTION),
        "9: pipelines.yard.lanes: must be from 1 to 32, not 33",
    ),
    "unknown input": (
        stages(PREPROCESS, MOTION + ', inputs = ["preproces"]'),
        '11: pipelines.yard.stages[1].inputs: no stage is named "preproces"; '
        'did you mean "preprocess"?',
    ),
    "cycle": (
        stages(PREPROCESS + ', inputs = ["motion"]', MOTION),
        "11: pipelines.yard.stages[1].inputs: the stages form a cycle: "
        "preprocess -> motion -> preprocess",
    ),
    "kinds do not fit": (
        stages(MOTION),
        "10: pipelines.yard.stages[0].inputs: motion takes picture, but the source gives video; "
        "put a preprocess stage before it",
    ),
    "shapes do not fit": (
        stages(PREPROCESS + ', dtype = "f32"', MOTION),
        "11: pipelines.yard.stages[1].inputs: motion takes u8 pictures, not 640×360 rgb f32 nchw; "
        'set dtype = "u8" on the preprocess stage it reads',
    ),
    "same name twice": (
        stages(PREPROCESS, MOTION, MOTION + ', inputs = "preprocess"'),
        '12: pipelines.yard.stages[2].name: another stage is named "motion"; give this one a name',
    ),
    "reserved name": (
        stages(PREPROCESS + ', name = "health"', MOTION),
        '10: pipelines.yard.stages[0].name: "health" is reserved',
    ),
}

WHOLE_FILE = {
    "empty": ("", "1: pipelines: is required", "1: sources: is required"),
    "misspelt section": (
        BASE.replace("sources", "source"),
        '3: source: unknown key; did you mean "sources"?',
    ),
    "all at once, by line": (
        '[sinks.out]\ntype = "json"\n' + BASE.replace("gray", "grey") + "[service]\nlog_level = 3",
        '2: sinks.out.type: unknown sink type "json"; did you mean "jsonl"?',
        '4: pipelines.yard.stages[0].color: must be one of rgb, bgr, gray; did you mean "gray"?',
        "9: service.log_level: must be text, not a whole number",
    ),
    "too many sources": (
        "".join(f"[sources.s{i}]\n" for i in range(4097)),
        "1: sources: must have at most 4096 keys, not 4097",
    ),
    "too many pipelines": (
        BASE + "".join(f"[pipelines.p{i}]\n" for i in range(64)),
        "1: pipelines: must have at most 64 keys, not 65",
    ),
    "too many sinks": (
        BASE + "".join(f"[sinks.s{i}]\n" for i in range(65)),
        "6: sinks: must have at most 64 keys, not 65",
    ),
    "too many stages": (
        BASE.replace('{ type = "motion" }', '{ type = "motion" }, ' * 64),
        "2: pipelines.yard.stages: must have from 0 to 64 elements, not 65",
    ),
    "too many shards": (
        BASE + "[service]\nshards = 1025",
        "7: service.shards: must be from 1 to 1024, not 1025",
    ),
    "too many labels": (
        BASE + "".join(f'labels.l{i} = ""\n' for i in range(33)),
        "6: sources.gate.labels: must have at most 32 keys",
    ),
    "too long a block": (
        '[pipelines.p]\nblock = 1048577\n[sources.s]\ntype = "audio"\nuri = "a.wav"',
        "2: pipelines.p.block: must be from 1 to 1048576, not 1048577",
    ),
    "too many channels": (
        '[pipelines.p]\n[sources.s]\ntype = "samples"\nuri = "-"\nformat = "u8"\nrate_hz = 1\n'
        "channels = 257",
        "7: sources.s.channels: must be from 1 to 256, not 257",
    ),
    "an endless key": (
        f"# {'.' * 300}\na = '{'.' * 300}'\nb = [{'0.5, ' * 300}]\n[a" + '."=#".a' * 50_000 + "]",
        "4: a key may have at most 256 parts",
    ),
    "an endless key after quotes within quotes": (
        f'a = """\n{"." * 300}""""\nb = {{ c = "\\"", ' + "d." * 200_000 + "d = 1 }",
        "3: a key may have at most 256 parts",
    ),
    "long keys within each other": (
        ("a." * 250 + "a = { b = 1, ") * 250 + "c = 1" + "}" * 250,
        "1: a key may have at most 256 parts",
    ),
    "too large": ("#" * (4 << 20) + "\n", " is larger than the limit of 4194304 bytes"),
}

CASES = (
    {name: (BASE + text, *messages) for name, (text, *messages) in AFTER_BASE.items()}
    | {name: (USERS_OF_STAGES + text, *messages) for name, (text, *messages) in IN_PIPELINE.items()}
    | WHOLE_FILE
)


@pytest.mark.parametrize("case", CASES)
def test_messages(penstock, case):
    text, *messages = CASES[case]
    path = penstock.write(text)
    result = penstock.call("validate", path)
    assert result.log.splitlines() == [f"{path}:{message}" for message in messages]
    assert (result.status, result.out) == (2, "")


@pytest.mark.parametrize("text", [BASE, USERS_OF_STAGES + stages(PREPROCESS, MOTION)])
def test_the_cases_start_from_valid_files_whose_input_need_not_exist(penstock, text):
    result = penstock.call("validate", penstock.write(text)).ok()
    assert result.out.endswith("is valid: 1 source, 1 pipeline, 1 sink\n")


@pytest.mark.parametrize("start", [" rtsp://", "rtsp:/", "rtsp//", ""])
def test_a_mistyped_uri_is_refused_without_its_password(penstock, start):
    path = penstock.write(BASE.replace("gate.mp4", f"{start}me:hunter2@127.0.0.1/a"))
    result = penstock.call("validate", path)
    message = "is neither a file nor a URI of the form SCHEME://HOST/PATH"
    assert (result.status, result.log) == (2, f"{path}:5: sources.gate.uri: {message}\n")
    (penstock.folder / start / "me:hunter2@127.0.0.1").mkdir(parents=True)
    penstock.call("validate", path).ok()


@pytest.mark.parametrize(
    ("command", "secret"), [("validate", "hunter2"), ("run", "trustno1"), ("graph", "73" * 12)]
)
def test_bad_syntax(penstock, command, secret):
    path = penstock.write(BASE + f"password = {secret}\n")
    result = penstock.call(command, path)
    assert (result.status, result.out) == (2, "")
    assert result.log.startswith(f"{path}:6: ")
    assert secret[:4] not in result.log.removeprefix(str(path))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("loop\u00a0= true".encode(), r"saw '\u00A0'"),
        ("username = “viewer”".encode(), "; text needs straight quotes around it"),
        (b"username = viewer", "; text needs straight quotes around it"),
        ("# Küche".encode("cp1252"), "; save the file as UTF-8"),
    ],
)
def test_what_editors_and_web_pages_do_to_a_file_is_named(penstock, text, cause):
    path = penstock.write(BASE.encode() + text)
    result = penstock.call("validate", path)
    assert result.status == 2
    assert result.log.startswith(f"{path}:6: ")
    assert result.log.endswith(cause + "\n")


@pytest.mark.parametrize(
    ("name", "cause"), [("none.toml", "No such file or directory"), (".", "Is a directory")]
)
def test_unreadable_file(penstock, name, cause):
    path = penstock.folder / name
    result = penstock.call("validate", path)
    assert (result.status, result.log) == (2, f"{path}: cannot be read: {cause}\n")
