"""Growth of time and memory with the number of simulated transcripts, and a read after a write."""

import itertools
import random
import string

from benchmarks.harness import build_argument_parser, measure_seconds, print_result, read_after_write, start_server

LABELS_PER_ITEM = 3
WORD_ERROR_RATE = 0.1
BATCH_WORDS = 200_000


def simulate_labels(label_count, word_count, seed):
    """Yield transcripts of about ``word_count`` words, in which each annotator replaces some."""
    generator = random.Random(seed)
    vocabulary = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 7))) for _ in range(5000)]
    for item in range(label_count // LABELS_PER_ITEM):
        words = generator.choices(vocabulary, k=generator.randint(word_count // 2, word_count * 3 // 2))
        for annotator in generator.sample(range(10), LABELS_PER_ITEM):
            heard = [generator.choice(vocabulary) if generator.random() < WORD_ERROR_RATE else word for word in words]
            yield {"item": f"item-{item}", "annotator": f"person-{annotator:04}", "label": " ".join(heard)}


def read_peak_memory(server):
    """Return the server's peak resident memory in MiB (Linux only)."""
    return server.read_memory("VmHWM") / 2**20


def measure_texts(options, label_count, word_count):
    with start_server(options.database) as server:
        warm_up, project = (server.create_project(questions=[{"name": "label", "scale": "text"}]) for _ in range(2))
        warm_up.label_item("item", a="one", b="two")
        warm_up.get("/agreement")
        initial_memory, name = read_peak_memory(server), f"{label_count:,} texts of {word_count:,} words"
        labels = simulate_labels(label_count, word_count, options.seed)
        for batch in itertools.batched(labels, BATCH_WORDS // word_count, strict=False):
            project.send_labels(batch)
        first_read = measure_seconds(lambda: project.get("/agreement"), 1)
        print_result(f"{name}: the first report", first_read)
        print_result(f"{name}: after a write", read_after_write(server, project, "/agreement"), first_read)
        print_result(f"{name}: the first queue page", measure_seconds(lambda: project.get("/disagreements"), 1))
        print(f"{name}: peak memory +{read_peak_memory(server) - initial_memory:,.0f} MiB", flush=True)


def main():
    parser = build_argument_parser(__doc__, labels=100_000)
    parser.add_argument("--long-labels", type=int, default=300, help="transcripts of up to 45,000 characters")
    options = parser.parse_args()
    for label_count in (1_950, options.labels // 4, options.labels // 2, options.labels):
        measure_texts(options, label_count, 18)
    measure_texts(options, options.long_labels, 5_400)


if __name__ == "__main__":
    main()
