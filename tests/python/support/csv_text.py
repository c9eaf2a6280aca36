"""Random CSV formats, and lines in them."""

INTEGERS = ["0", "7", "-3", "00012", " 4 ", "1234567", "12345678", "-2147483648", "-0"]
FLOATS = [*INTEGERS, "1.5", "+2", ".5", "5.", "-1e-3", "1E+40", "16777217", "-Inf", "nan", "0x1A"]
WORDS = ["a", " b ", "fifteen bytes..", "sixteen bytes...", "é" * 40, "x\0y", "NA ", "1"]
QUOTED = ['say "hi"', '"', "a,b;c\td|e", "two\r\nlines", 'a long field, with "quotes" in it']
NOISE = ['"', '""', "\r", "\n", ",", ";", "x", "1.", "+", "99999999999", " ", "NA"]
VALUES = {"int32": INTEGERS, "int64": INTEGERS, "float32": FLOATS, "float64": FLOATS}


def random_format(rng):
    types = rng.choices([*VALUES, "string", "string"], k=rng.choice([1, 2, 3, 9, 40]))
    options = {
        "field_delim": rng.choice(",,;\t|"),
        "use_quote_delim": rng.random() < 0.8,
        "na_value": rng.choice(["", "NA"]),
    }
    taken = range(len(types))
    if rng.random() < 0.3:
        taken = options["select_cols"] = sorted(rng.sample(taken, rng.randint(1, len(types))))
    defaults = [(types[i], [9 if types[i] in VALUES else rng.choice(WORDS)]) for i in taken]
    if rng.random() < 0.2:
        defaults[0] = (defaults[0][0], [])
    return types, defaults, options


def random_line(rng, types, options, noise):
    fields, quoting = [], rng.choice([0, 0, 0.5]) * options["use_quote_delim"]
    for dtype in types:
        is_quoted = rng.random() < quoting
        text = rng.choice(VALUES.get(dtype, WORDS + QUOTED * is_quoted))
        text = rng.choice(["", options["na_value"]]) if rng.random() < 0.1 else text
        fields.append('"' + text.replace('"', '""') + '"' if is_quoted else text)
    line = options["field_delim"].join(fields)
    if rng.random() < noise:
        at = rng.randint(0, len(line))
        line = line[:at] + rng.choice(NOISE) + line[at + rng.choice([0, 1]) :]
    return line
